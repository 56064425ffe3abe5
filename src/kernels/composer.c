/*
 * The region planner takes a change to stall the GPU. A live one does not, as it is asked for
 * early, but it lands only roughly where it should. So regions are drawn for several made-up
 * stalls, from few regions to many, and playback judges what each would really cost. Its verdict on
 * time then corrects the deadline for the next try.
 */
#include "kernels/composer.h"

#include <math.h>

#include "kernels/regions.h"

enum { EVEN_BLOCKS = 120, BLOCKS_MAX = 2 * EVEN_BLOCKS + 1, TRIES = 4 };

_Static_assert(2 * (BLOCKS_MAX + 1) <= CUES_MAX, "each boundary may need a rise and a fall");

#define SHORTEST_BLOCK 0.25 /* these two in lags */
#define SHORTEST_REGION 3
#define INSENSITIVE 0.5
#define LEAST_GAIN 0.001

static const double stalls[] = {1.0 / 4, 1.0 / 16, 1.0 / 64};

bool composer_prepare(const struct sequence *sequence, struct lags lags, struct arena *arena,
                      struct composer *composer, struct error *error)
{
    double least_s = greater(SHORTEST_BLOCK * lags.core_s,
                             sequence_cost_at(sequence, TOP_SETTING).time_s / EVEN_BLOCKS);
    int *ends = NEW(arena, int, BLOCKS_MAX), blocks = 0;
    double block_s = 0;

    if (!ends)
        return fail_memory(error);
    for (int i = 1; i < sequence->count && blocks < BLOCKS_MAX - 1; i++) {
        block_s += launch_costs(sequence, i - 1)[TOP_SETTING].time_s;
        if (block_s >= least_s || launch_costs(sequence, i)[TOP_SETTING].time_s >= least_s) {
            ends[blocks++] = i;
            block_s = 0;
        }
    }
    ends[blocks++] = sequence->count;
    *composer = (struct composer){.ends = ends, .lags = lags};
    return sequence_coarsen(sequence, ends, blocks, arena, &composer->blocks, error);
}

struct sketch {
    int count;
    struct wish wishes[CUES_MAX];
    int settings[BLOCKS_MAX];
    struct cost cost;
};

static void add_wish(struct sketch *sketch, double at_s, int setting)
{
    double earliest_s = sketch->count ? sketch->wishes[sketch->count - 1].at_s : 0;

    sketch->wishes[sketch->count++] = (struct wish){greater(at_s, earliest_s), setting};
}

/* Whichever clocks rise are asked for first, so that a late change costs energy and not time. */
static void cross(const struct composer *composer, struct sketch *sketch, int from, int to,
                  double at_s)
{
    int cores = count_core_settings(composer->blocks.table);
    int core = min_int(from % cores, to % cores), memory = min_int(from / cores, to / cores);
    int higher = memory * cores + core;
    struct lags lags = composer->lags;
    double rise_s = (core != from % cores) * lags.core_s + (memory != from / cores) * lags.memory_s;
    double fall_s = core != to % cores ? lags.core_s : lags.memory_s;

    if (higher != from)
        add_wish(sketch, at_s - RISE_LEAD * rise_s, higher);
    if (higher != to)
        add_wish(sketch, at_s - FALL_LEAD * fall_s, to);
}

static void judge(const struct composer *composer, const int *settings, int home,
                  struct sketch *sketch)
{
    const struct sequence *blocks = &composer->blocks;
    double at_s = 0;
    int setting = home;

    sketch->count = 0;
    for (int block = 0; block < blocks->count; block++) {
        cross(composer, sketch, setting, settings[block], at_s);
        setting = sketch->settings[block] = settings[block];
        at_s += launch_costs(blocks, block)[setting].time_s;
    }
    cross(composer, sketch, setting, home, at_s);
    sketch->cost = sketch->count ? play_back(blocks, composer->lags, sketch->wishes, sketch->count)
                                 : sequence_cost_at(blocks, home);
}

static bool try_stall(const struct composer *composer, const struct sequence *stalling, int home,
                      struct sketch *best, struct error *error)
{
    SCRATCH(scratch);
    double top_s = sequence_cost_at(stalling, TOP_SETTING).time_s;
    double allowed_s = sequence_cost_at(stalling, home).time_s, deadline_s = allowed_s;
    struct region_plan plan;
    struct sketch sketch;

    for (int try = 0; try < TRIES; try++) {
        if (!sketch_regions(stalling, greater(deadline_s, top_s), &scratch, &plan, error))
            return false;
        judge(composer, plan.settings, home, &sketch);
        if (sketch.cost.time_s <= allowed_s && sketch.cost.energy_j < best->cost.energy_j)
            *best = sketch;
        deadline_s = plan.cost.time_s + allowed_s - sketch.cost.time_s;
    }
    return true;
}

static void write_cues(const struct composer *composer, const struct sketch *sketch,
                       struct score *score)
{
    const struct sequence *blocks = &composer->blocks;
    const struct clock_pair *clocks = blocks->table->clocks, top = clocks[TOP_SETTING];
    double ended_s = 0;

    score->cue_count = sketch->count - 1;
    score->release_s = sketch->wishes[score->cue_count].at_s;
    for (int i = 0, ended = 0; i < score->cue_count; i++) {
        struct wish wish = sketch->wishes[i];
        struct clock_pair pair = clocks[wish.setting];

        for (; ended < blocks->count; ended++) {
            double block_s = launch_costs(blocks, ended)[sketch->settings[ended]].time_s;
            if (ended_s + block_s > wish.at_s)
                break;
            ended_s += block_s;
        }
        score->cues[i] = (struct cue){
            .at_s = wish.at_s,
            .clocks = {pair.core_mhz == top.core_mhz ? 0 : pair.core_mhz,
                       pair.memory_mhz == top.memory_mhz ? 0 : pair.memory_mhz},
            .after = ended ? composer->ends[ended - 1] : 0,
        };
    }
}

static bool hardly_minds(const struct sequence *blocks, int block, int lowest)
{
    const struct clock_pair *clocks = blocks->table->clocks;
    const struct cost *costs = launch_costs(blocks, block);

    return costs[lowest].time_s / costs[TOP_SETTING].time_s - 1 <
           INSENSITIVE * ((double)clocks[TOP_SETTING].core_mhz / clocks[lowest].core_mhz - 1);
}

struct cost compose_contrast(const struct composer *composer, struct score *score)
{
    const struct sequence *blocks = &composer->blocks;
    struct cost top = sequence_cost_at(blocks, TOP_SETTING);
    int lowest = count_core_settings(blocks->table) - 1, settings[BLOCKS_MAX] = {0};
    struct sketch sketch;

    for (int first = 0, end = 0; first < blocks->count; first = ++end) {
        double region_s = 0;

        for (; end < blocks->count && hardly_minds(blocks, end, lowest); end++)
            region_s += launch_costs(blocks, end)[TOP_SETTING].time_s;
        for (; first < end && region_s >= SHORTEST_REGION * composer->lags.core_s; first++)
            settings[first] = lowest;
    }
    judge(composer, settings, TOP_SETTING, &sketch);
    if (sketch.count)
        write_cues(composer, &sketch, score);
    return (struct cost){sketch.cost.time_s - top.time_s, sketch.cost.energy_j - top.energy_j};
}

bool compose(const struct composer *composer, int home, struct score *score, double *gain_j,
             struct error *error)
{
    struct sequence stalling = composer->blocks;
    struct cost plain = sequence_cost_at(&stalling, home);
    struct sketch best = {.cost.energy_j = (1 - LEAST_GAIN) * plain.energy_j};
    int cores = count_core_settings(stalling.table);

    *gain_j = 0;
    if (plain.time_s < SHORTEST_REGION * composer->lags.core_s)
        return true;
    /* The memory clock may be too slow to be worth changing, which the planner cannot know. */
    for (int with_memory = 0; with_memory <= (composer->blocks.settings > cores); with_memory++)
        for (int i = 0; i < COUNT_OF(stalls); i++) {
            stalling.settings = with_memory ? composer->blocks.settings : cores;
            stalling.switch_s =
                stalls[i] * (with_memory ? composer->lags.memory_s : composer->lags.core_s);
            if (!try_stall(composer, &stalling, home, &best, error))
                return false;
        }
    if (best.count) {
        write_cues(composer, &best, score);
        *gain_j = plain.energy_j - best.cost.energy_j;
    }
    return true;
}
