/* The real session in one thread and in virtual time, with real sensors and a real folder. */
#pragma once

#include "report/summary.h"
#include "session/session.h"
#include "support/machine.h"

struct virtual_session {
    struct sim_world *world;
    struct path folder;
    struct session session;
    double sampled_s;
    bool opened[VISIBLE_GPUS_MAX];
    int sensors_tried;

    /* What `virtual_finish` reads back from the folder. */
    struct summary summary;
    struct warnings warnings;
};

/*
 * Starts on the GPUs that CUDA_VISIBLE_DEVICES allows, with summary windows of 50 ms and 1 s. There
 * is one at a time.
 */
struct virtual_session *virtual_open(struct sim_world *world, struct session_options options);

/* The same for `measure`. */
struct virtual_session *virtual_measure(struct sim_world *world, double interval_s);

/* Reads the GPUs if that is due, and polls the session. */
void virtual_poll(struct virtual_session *run);

/* Returns false once the link has ended. */
bool virtual_receive(struct virtual_session *run, struct link *link);

/* Lets time pass. With `busy`, every GPU works for half of each 0.46 s. */
void virtual_run_until(struct virtual_session *run, double time_s, bool busy);

/* Ends the job. The session can still be read, until `virtual_summarise`. */
void virtual_end(struct virtual_session *run);

/* Frees the session as a kill would leave it, and returns whether the folder gives a summary. */
bool virtual_summarise(struct virtual_session *run);

/* Does both. */
bool virtual_finish(struct virtual_session *run);

/* How many of the warnings hold `part`. */
int count_warnings(const struct warnings *warnings, const char *part);
