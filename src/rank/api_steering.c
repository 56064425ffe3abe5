/* The public API around policy/budget/steerer.c. */
#include <wattshed/wattshed.h>

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "policy/budget/steerer.h"
#include "policy/files/policy_file.h"
#include "rank/sized.h"

struct ws_steering {
    struct steerer steerer;
    struct policy policy;
    struct error error;
};

_Static_assert((int)WS_STEERING_OK == STEERING && (int)WS_STEERING_NOTHING_FITS == NOTHING_FITS &&
                   (int)WS_STEERING_LEVER_DEAD == LEVER_DEAD,
               "the public states are the steerer's");

static bool open_steering(ws_steering *steering, const ws_steering_config *given)
{
    struct error *error = &steering->error;
    ws_steering_config config;
    struct choices choices;

    if (!sized_read(&config, sizeof config, given))
        return refuse(error, "size must be sizeof(ws_steering_config)");
    return choices_make(config.settings, config.setting_count, &choices, error) &&
           (!config.policy || policy_read(config.policy, &steering->policy, error)) &&
           steerer_open(&steering->steerer, &choices,
                        (struct terms){config.budget_w, config.violations, config.window_s},
                        config.policy ? &steering->policy : NULL, error);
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
    return steering ? steerer_setting(&steering->steerer) : NAN;
}

static bool report_turn(struct steerer *steerer, const ws_turn *given, struct error *error)
{
    ws_turn own;

    if (!sized_read(&own, sizeof own, given))
        return refuse(error, "size must be sizeof(ws_turn)");

    struct turn turn = {.setting = steerer_setting(steerer),
                        .seconds = own.seconds,
                        .tokens = own.tokens,
                        .power_w = own.power_w,
                        .readings = own.reading_count};
    return steerer_report(steerer, &turn, own.budget_w == 0 ? NAN : own.budget_w, error);
}

ws_steering_state ws_steering_report(ws_steering *steering, const ws_turn *turn)
{
    if (!steering)
        return WS_STEERING_REFUSED;
    *steering->error.text = '\0';
    if (!report_turn(&steering->steerer, turn, &steering->error))
        return WS_STEERING_REFUSED;
    return (ws_steering_state)steering->steerer.diagnosis.state;
}

const char *ws_steering_notice(const ws_steering *steering)
{
    if (!steering)
        return "the steering is not open";
    return *steering->error.text ? steering->error.text : steering->steerer.diagnosis.notice;
}

void ws_steering_close(ws_steering *steering)
{
    free(steering);
}
