#include "policy/levers.h"

#include <math.h>
#include <string.h>

enum { GPU_SETTINGS = 4 };

#define LOWEST_CLOCK 0.55 /* of the top one */

static struct choices scale_own(int own, const double shares[static 3], int least)
{
    struct choices choices = {0};

    for (int i = 0; own && i < 3; i++)
        choices_add(&choices, greater(round(shares[i] * own), least));
    return choices;
}

static struct choices space_evenly(double low, double high)
{
    struct choices choices = {0};

    for (int i = 0; i < GPU_SETTINGS; i++)
        choices_add(&choices, round(low + (high - low) * i / (GPU_SETTINGS - 1)));
    return choices;
}

/* The concurrencies that cut the batch into 1, 2, 3, 4, 6 and 8 waves, as far as they differ. */
static struct choices list_concurrency(struct batch_shape own, struct setting_range range)
{
    static const int waves[] = {8, 6, 4, 3, 2, 1};
    int granule = max_int(own.granule, 1), granules = own.concurrency / granule;
    struct choices choices = {0};

    (void)range;
    for (int i = 0; i < COUNT_OF(waves); i++)
        choices_add(&choices, waves[i] == 1 ? own.concurrency
                                            : (granules + waves[i] - 1) / waves[i] * granule);
    return choices;
}

static void apply_concurrency(struct lever_settings *settings, double value)
{
    settings->batch.concurrency = min_int(settings->batch.concurrency, (int)value);
}

static struct choices list_group_size(struct batch_shape own, struct setting_range range)
{
    (void)range;
    return scale_own(own.group_size, (double[]){0.5, 1, 2}, 2);
}

/* The batch keeps its prompts, so its concurrency scales with the size of their groups. */
static void apply_group_size(struct lever_settings *settings, double value)
{
    struct batch_shape *batch = &settings->batch;

    if (!batch->group_size)
        return;
    batch->concurrency =
        (int)lesser(batch->concurrency * value / batch->group_size, BATCH_FIGURE_MAX);
    batch->group_size = (int)value;
}

static struct choices list_length(struct batch_shape own, struct setting_range range)
{
    (void)range;
    return scale_own(own.completion_length, (double[]){0.25, 0.5, 1}, 1);
}

static void apply_length(struct lever_settings *settings, double value)
{
    settings->batch.completion_length = min_int(settings->batch.completion_length, (int)value);
}

static struct choices list_pause(struct batch_shape own, struct setting_range range)
{
    (void)range;
    return (struct choices){own.concurrency ? 3 : 0, {0, 0.25, 0.5}};
}

static void apply_pause(struct lever_settings *settings, double value)
{
    settings->pause = value;
}

static struct choices list_clock(struct batch_shape own, struct setting_range range)
{
    (void)own;
    return space_evenly(greater(range.low_mhz, LOWEST_CLOCK * range.top_mhz), range.top_mhz);
}

static void apply_clock(struct lever_settings *settings, double value)
{
    settings->gpu.core_mhz = (int)value;
}

static void restore_clock(struct lever_settings *settings)
{
    settings->gpu.core_mhz = 0;
}

static struct choices list_limit(struct batch_shape own, struct setting_range range)
{
    (void)own;
    return space_evenly(range.least_limit_w, range.found_limit_w);
}

/* The limit is for each GPU. */
static void apply_limit(struct lever_settings *settings, double value)
{
    settings->gpu.limit_w = (int)value;
}

static void restore_limit(struct lever_settings *settings)
{
    settings->gpu.limit_w = 0;
}

const struct lever lever_table[LEVERS] = {
    [LEVER_CONCURRENCY] = {"concurrency", "", .list = list_concurrency, apply_concurrency},
    [LEVER_GROUP_SIZE] = {"group-size", "", .list = list_group_size, apply_group_size},
    [LEVER_COMPLETION_LENGTH] = {"completion-length", "", .list = list_length, apply_length},
    [LEVER_PAUSE] = {"pause", "", .adds_idle_time = true, list_pause, apply_pause},
    [LEVER_CLOCK] = {"clock", "MHz", .needs_lease = true, .list = list_clock, apply_clock,
                     restore_clock},
    [LEVER_POWER_LIMIT] = {"power-limit", "W", .needs_lease = true, .list = list_limit, apply_limit,
                           restore_limit},
};

bool lever_find(const char *name, enum lever_kind *lever)
{
    for (*lever = 0; *lever < LEVERS; (*lever)++)
        if (strcmp(name, lever_name(*lever)) == 0)
            return true;
    return false;
}

bool levers_need_lease(const bool wanted[static LEVERS])
{
    for (enum lever_kind lever = 0; lever < LEVERS; lever++)
        if (wanted[lever] && lever_table[lever].needs_lease)
            return true;
    return false;
}
