/*
 * Predicts what each replica of a loop would do in a step on the GPUs as found, from the sizes of
 * its microbatches.
 *
 * Replicas wait for each other before the optimizer, and may also wait inside passes. The
 * operations from one such wait to the next are an interval, which lasts as long as its heaviest
 * replica takes.
 */
#pragma once

#include "policy/energy/size_fit.h"
#include "policy/energy/waits.h"

/* The first steps on the GPUs as found. The reference size is that of their heaviest replicas. */
enum { REFERENCE_STEPS = 6 };

struct op_model {
    double found_s;        /* its time at the reference size */
    struct window times_s; /* the same, in each baseline step */
    struct size_sample latest;
    int latest_order;
};

/* How long a replica's passes take, over a typical replica's of the same size. */
struct replica_model {
    struct window loads;
    double latest;
    double load, reference_load; /* now, and in the reference steps */
};

struct size_model {
    const struct graph *graph;
    int replicas;
    struct waits waits; /* if it is `by_forward`, each forward pass is taken as it was measured */

    struct size_curves curves;
    struct op_model *ops;
    struct replica_model *of_replicas;
    struct size_fit *fit;
    struct window rests_s; /* of baseline steps, outside their operations */
    long learnt;           /* steps */

    const struct step *reference[REFERENCE_STEPS]; /* each has a step for every replica */
    struct batch_size *reference_sizes; /* of their heaviest, by step and then by operation */
    struct cost reference_cost;

    /* These describe the step that was last predicted. */
    double *work_s, *time_s; /* predicted and measured: by replica, and then by operation */
    int *heaviest;           /* the replica, in each operation's interval */
    double *scratch;
};

bool size_model_create(const struct graph *graph, int replicas, struct arena *arena,
                       struct size_model *model, struct error *error);

/* Copies a step of each replica into the arena, as one of the reference steps. */
bool size_model_keep_reference(struct size_model *model, int index, const struct step *steps,
                               struct arena *arena, struct error *error);

/* Forgets all that was learnt, and learns the reference steps, which must all have been kept. */
void size_model_start(struct size_model *model, bool sized, bool by_forward);

/* Whether forward passes differ from what their sizes explain, in a way that backward ones share.
 */
bool size_model_is_unexplained(const struct size_model *model);

/* The functions below take a step of each replica. */
void size_model_learn(struct size_model *model, const struct step *steps, bool as_found);

/* Energy is that of a mean replica, in seconds of work: waiting counts as a share of working. */
struct cost size_model_predict(struct size_model *model, const struct step *steps);

static inline double size_model_work_s(const struct size_model *model, int replica, int op)
{
    return model->work_s[replica * model->graph->count + op];
}

/* What it was measured to take. Where it waits, that is from and until the last replica's end. */
static inline double size_model_time_s(const struct size_model *model, int replica, int op)
{
    return model->time_s[replica * model->graph->count + op];
}

/*
 * The predicted work, over the operation's time at the reference size. It leaves out what was
 * measured.
 */
double size_model_scale(const struct size_model *model, const struct step *steps, int replica,
                        int op);

/* Whether an interval ends with this operation. The optimizer is one of its own. */
bool size_model_ends_interval(const struct size_model *model, int op);
