/* The training thread of one process in a virtual job: it launches steps, and marks them. */
#pragma once

#include "rank/rank.h"
#include "support/virtual_job.h"

struct host {
    const struct scenario *scenario;
    struct sim_world *world;
    int gpu, stages;
    struct rank *rank; /* NULL without Wattshed */

    long steps;
    uint64_t step_start; /* where in the GPU's queue the latest step begins */
    uint64_t fetches_at; /* and where a pause ends that its first batch is fetched after; or 0 */
    double resumes_s;    /* when it ends its wait before the next step; or 0 */
    struct work work;
    struct arena arena;
    struct graph graph;
    int next_op, end_op; /* equal between steps */
    bool owes_optimizer; /* it is paused before that */
};

/* The length of a GPU's microbatch, as a share of the usual one, and the work that this makes. */
double scenario_length(const struct scenario *scenario, int gpu, long step, int microbatch);
double work_of_length(double length);

/* Launches all that it can, which is up to two steps ahead of its GPU. */
void host_launch(struct host *host);
void host_close(struct host *host);
