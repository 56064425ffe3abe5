/*
 * All three pipeline schedules have one shape: a rank runs some forward passes ahead, then
 * alternates, and then runs the backward passes that are left. Interleaving (Narayanan et al., SC
 * 2021) assigns the stages to the ranks in turn, and takes the microbatches through a rank's stages
 * a round at a time.
 */
#include "plan/schedule.h"

#include <string.h>

struct layout {
    enum schedule_kind kind;
    int ranks, stages_per_rank;
    int round;  /* in microbatches */
    int passes; /* of each direction, on each rank */
};

static int forwards_ahead(const struct layout *layout, int rank)
{
    int ranks_after = layout->ranks - 1 - rank;

    if (layout->kind == SCHEDULE_INTERLEAVED)
        return 2 * ranks_after + (layout->stages_per_rank - 1) * layout->round;
    return layout->kind == SCHEDULE_GPIPE ? layout->passes : ranks_after;
}

static struct op nth_pass(const struct layout *layout, int rank, enum pass pass, int n)
{
    int visit = n / layout->round, turn = visit % layout->stages_per_rank;
    int local = pass == FORWARD ? turn : layout->stages_per_rank - 1 - turn;

    return (struct op){local * layout->ranks + rank, pass,
                       visit / layout->stages_per_rank * layout->round + n % layout->round};
}

static bool lay_out(struct schedule schedule, struct layout *layout, struct error *error)
{
    bool interleaved = schedule.kind == SCHEDULE_INTERLEAVED;
    int each = interleaved ? schedule.stages_per_rank : 1;

    if (!graph_check_size(schedule.stages, schedule.microbatches, error))
        return false;
    if (each < 1 || schedule.stages % each)
        return refuse(error, "%d stages cannot be divided into %d for each rank", schedule.stages,
                      each);

    int ranks = schedule.stages / each;
    int rounds = interleaved ? max_int(schedule.microbatches / ranks, 1) : 1;
    *layout = (struct layout){schedule.kind, ranks, each, schedule.microbatches / rounds,
                              each * schedule.microbatches};
    return schedule.microbatches % rounds == 0 ||
           refuse(error, "%d microbatches do not make %d equal rounds (write a multiple of %d)",
                  schedule.microbatches, rounds, ranks);
}

bool schedule_build(struct schedule schedule, struct arena *arena, struct graph *graph,
                    struct error *error)
{
    SCRATCH(scratch);
    struct layout layout;

    if (!lay_out(schedule, &layout, error))
        return false;
    struct op *ops = NEW(&scratch, struct op, 2 * layout.ranks * layout.passes);
    int *first = NEW(&scratch, int, layout.ranks + 1);
    if (scratch.failed)
        return fail_memory(error);

    for (int rank = 0, count = 0; rank < layout.ranks; rank++) {
        for (int forward = 0, backward = 0; backward < layout.passes;) {
            if (forward < layout.passes && forward - backward <= forwards_ahead(&layout, rank))
                ops[count++] = nth_pass(&layout, rank, FORWARD, forward++);
            else
                ops[count++] = nth_pass(&layout, rank, BACKWARD, backward++);
        }
        first[rank + 1] = count;
    }
    return graph_build(ops, first, layout.ranks, arena, graph, error);
}

bool graph_is_1f1b(const struct graph *graph)
{
    SCRATCH(scratch);
    struct schedule schedule = {SCHEDULE_1F1B, graph->stages, graph->microbatches, 1};
    struct error unused;
    struct graph plain;

    return schedule_build(schedule, &scratch, &plain, &unused) && plain.ranks == graph->ranks &&
           plain.count == graph->count &&
           memcmp(plain.ops, graph->ops, (size_t)graph->count * sizeof *graph->ops) == 0;
}

bool graph_loop(const struct profile *profile, int microbatches, struct arena *arena,
                struct graph *graph, struct error *error)
{
    SCRATCH(scratch);
    const struct curve *curves = profile->curves[0];
    bool whole = curves[WHOLE_STEP].count && !curves[FORWARD].count;
    int count = 0;

    if (!graph_check_size(1, microbatches, error))
        return false;
    struct op *ops = NEW(&scratch, struct op, 2 * microbatches + 1);
    if (!ops)
        return fail_memory(error);

    for (int microbatch = 0; microbatch < microbatches; microbatch++) {
        ops[count++] = (struct op){0, whole ? WHOLE_STEP : FORWARD, microbatch};
        if (!whole)
            ops[count++] = (struct op){0, BACKWARD, microbatch};
    }
    if (curves[OPTIMIZER].count)
        ops[count++] = (struct op){0, OPTIMIZER, 0};
    return graph_build(ops, (const int[]){0, count}, 1, arena, graph, error);
}
