/* The public API around steer/steerer.c. */
#include <wattshed/wattshed.h>

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "formats/policy_file.h"
#include "steer/steerer.h"

struct ws_steering {
    struct steerer steerer;
    struct policy policy;
    struct error error;
};

_Static_assert((int)WS_STEERING == STEERING && (int)WS_NOTHING_FITS == NOTHING_FITS &&
                   (int)WS_LEVER_DEAD == LEVER_DEAD,
               "the public states are the steerer's");

static bool open_steering(ws_steering *steering, const ws_steering_config *config)
{
    struct error *error = &steering->error;
    struct menu menu;

    if (!config || config->size < sizeof *config)
        return refuse(error, "size must be sizeof(ws_steering_config)");
    return menu_make(config->settings, config->setting_count, &menu, error) &&
           (!config->policy || policy_read(config->policy, &steering->policy, error)) &&
           steerer_open(&steering->steerer, &menu,
                        (struct terms){config->budget_w, config->violations, config->window_s},
                        config->policy ? &steering->policy : NULL, error);
}

ws_steering *ws_steering_open(const ws_steering_config *config, char *error, size_t error_size)
{
    ws_steering *steering = calloc(1, sizeof *steering);

    if (steering && open_steering(steering, config))
        return steering;
    if (error)
        text_format(error, error_size, "%s", steering ? steering->error.text : "out of memory");
    free(steering);
    return NULL;
}

double ws_steering_setting(const ws_steering *steering)
{
    return steerer_setting(&steering->steerer);
}

ws_steering_state ws_steering_report(ws_steering *steering, const ws_turn *turn)
{
    struct steerer *steerer = &steering->steerer;

    *steering->error.text = '\0';
    if (!turn || turn->size < sizeof *turn) {
        error_set(&steering->error, true, "size must be sizeof(ws_turn)");
        return WS_REFUSED;
    }

    struct turn own = {.setting = steerer_setting(steerer),
                       .seconds = turn->seconds,
                       .tokens = turn->tokens,
                       .power_w = turn->power_w,
                       .readings = turn->readings};
    if (!steerer_report(steerer, &own, turn->budget_w == 0 ? NAN : turn->budget_w,
                        &steering->error))
        return WS_REFUSED;
    return (ws_steering_state)steerer->diagnosis.state;
}

const char *ws_steering_notice(const ws_steering *steering)
{
    return *steering->error.text ? steering->error.text : steering->steerer.diagnosis.notice;
}

void ws_steering_close(ws_steering *steering)
{
    free(steering);
}
