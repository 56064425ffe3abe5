/*
 * The region planner takes a change to stall the GPU. A live one does not, as it is asked for
 * early, but it lands only roughly where it should. So regions are drawn for several made-up
 * stalls, from few regions to many, and playback judges what each would really cost. Its verdict on
 * time then corrects the deadline for the next try.
 */
#include "policy/kernels/schedule_builder.h"

#include <math.h>

#include "plan/kernels/regions.h"

enum { EVEN_BLOCKS = 120, BLOCKS_MAX = 2 * EVEN_BLOCKS + 1, TRIES = 4 };

_Static_assert(2 * (BLOCKS_MAX + 1) <= CUES_MAX, "each boundary may need a rise and a fall");

#define SHORTEST_BLOCK 0.25 /* these two in lags */
#define SHORTEST_REGION 3
#define INSENSITIVE 0.5
#define LEAST_GAIN 0.001

static const double stalls[] = {1.0 / 4, 1.0 / 16, 1.0 / 64};

bool schedule_builder_prepare(const struct sequence *sequence, struct lags lags,
                              struct arena *arena, struct schedule_builder *schedule_builder,
                              struct error *error)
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
    *schedule_builder = (struct schedule_builder){.ends = ends, .lags = lags};
    return sequence_coarsen(sequence, ends, blocks, arena, &schedule_builder->blocks, error);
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
static void cross(const struct schedule_builder *schedule_builder, struct sketch *sketch, int from,
                  int to, double at_s)
{
    int cores = count_core_settings(schedule_builder->blocks.table);
    int core = min_int(from % cores, to % cores), memory = min_int(from / cores, to / cores);
    int higher = memory * cores + core;
    struct lags lags = schedule_builder->lags;
    double rise_s = (core != from % cores) * lags.core_s + (memory != from / cores) * lags.memory_s;
    double fall_s = core != to % cores ? lags.core_s : lags.memory_s;

    if (higher != from)
        add_wish(sketch, at_s - RISE_LEAD * rise_s, higher);
    if (higher != to)
        add_wish(sketch, at_s - FALL_LEAD * fall_s, to);
}

static void judge(const struct schedule_builder *schedule_builder, const int *settings, int home,
                  struct sketch *sketch)
{
    const struct sequence *blocks = &schedule_builder->blocks;
    double at_s = 0;
    int setting = home;

    sketch->count = 0;
    for (int block = 0; block < blocks->count; block++) {
        cross(schedule_builder, sketch, setting, settings[block], at_s);
        setting = sketch->settings[block] = settings[block];
        at_s += launch_costs(blocks, block)[setting].time_s;
    }
    cross(schedule_builder, sketch, setting, home, at_s);
    sketch->cost = sketch->count
                       ? play_back(blocks, schedule_builder->lags, sketch->wishes, sketch->count)
                       : sequence_cost_at(blocks, home);
}

static bool try_stall(const struct schedule_builder *schedule_builder,
                      const struct sequence *stalling, int home, struct sketch *best,
                      struct error *error)
{
    SCRATCH(scratch);
    double top_s = sequence_cost_at(stalling, TOP_SETTING).time_s;
    double allowed_s = sequence_cost_at(stalling, home).time_s, deadline_s = allowed_s;
    struct region_plan plan;
    struct sketch sketch;

    for (int try = 0; try < TRIES; try++) {
        if (!sketch_regions(stalling, greater(deadline_s, top_s), &scratch, &plan, error))
            return false;
        judge(schedule_builder, plan.settings, home, &sketch);
        if (sketch.cost.time_s <= allowed_s && sketch.cost.energy_j < best->cost.energy_j)
            *best = sketch;
        deadline_s = plan.cost.time_s + allowed_s - sketch.cost.time_s;
    }
    return true;
}

static void write_cues(const struct schedule_builder *schedule_builder, const struct sketch *sketch,
                       struct region_schedule *region_schedule)
{
    const struct sequence *blocks = &schedule_builder->blocks;
    const struct clock_pair *clocks = blocks->table->clocks, top = clocks[TOP_SETTING];
    double ended_s = 0;

    region_schedule->cue_count = sketch->count - 1;
    region_schedule->release_s = sketch->wishes[region_schedule->cue_count].at_s;
    for (int i = 0, ended = 0; i < region_schedule->cue_count; i++) {
        struct wish wish = sketch->wishes[i];
        struct clock_pair pair = clocks[wish.setting];

        for (; ended < blocks->count; ended++) {
            double block_s = launch_costs(blocks, ended)[sketch->settings[ended]].time_s;
            if (ended_s + block_s > wish.at_s)
                break;
            ended_s += block_s;
        }
        region_schedule->cues[i] = (struct cue){
            .at_s = wish.at_s,
            .clocks = {pair.core_mhz == top.core_mhz ? 0 : pair.core_mhz,
                       pair.memory_mhz == top.memory_mhz ? 0 : pair.memory_mhz},
            .after = ended ? schedule_builder->ends[ended - 1] : 0,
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

struct cost compose_contrast(const struct schedule_builder *schedule_builder,
                             struct region_schedule *region_schedule)
{
    const struct sequence *blocks = &schedule_builder->blocks;
    struct cost top = sequence_cost_at(blocks, TOP_SETTING);
    int lowest = count_core_settings(blocks->table) - 1, settings[BLOCKS_MAX] = {0};
    struct sketch sketch;

    for (int first = 0, end = 0; first < blocks->count; first = ++end) {
        double region_s = 0;

        for (; end < blocks->count && hardly_minds(blocks, end, lowest); end++)
            region_s += launch_costs(blocks, end)[TOP_SETTING].time_s;
        for (; first < end && region_s >= SHORTEST_REGION * schedule_builder->lags.core_s; first++)
            settings[first] = lowest;
    }
    judge(schedule_builder, settings, TOP_SETTING, &sketch);
    if (sketch.count)
        write_cues(schedule_builder, &sketch, region_schedule);
    return (struct cost){sketch.cost.time_s - top.time_s, sketch.cost.energy_j - top.energy_j};
}

bool compose(const struct schedule_builder *schedule_builder, int home,
             struct region_schedule *region_schedule, double *gain_j, struct error *error)
{
    struct sequence stalling = schedule_builder->blocks;
    struct cost plain = sequence_cost_at(&stalling, home);
    struct sketch best = {.cost.energy_j = (1 - LEAST_GAIN) * plain.energy_j};
    int cores = count_core_settings(stalling.table);

    *gain_j = 0;
    if (plain.time_s < SHORTEST_REGION * schedule_builder->lags.core_s)
        return true;
    /* The memory clock may be too slow to be worth changing, which the planner cannot know. */
    for (int with_memory = 0; with_memory <= (schedule_builder->blocks.settings > cores);
         with_memory++)
        for (int i = 0; i < COUNT_OF(stalls); i++) {
            stalling.settings = with_memory ? schedule_builder->blocks.settings : cores;
            stalling.switch_s = stalls[i] * (with_memory ? schedule_builder->lags.memory_s
                                                         : schedule_builder->lags.core_s);
            if (!try_stall(schedule_builder, &stalling, home, &best, error))
                return false;
        }
    if (best.count) {
        write_cues(schedule_builder, &best, region_schedule);
        *gain_j = plain.energy_j - best.cost.energy_j;
    }
    return true;
}
