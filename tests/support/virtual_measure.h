/* `measure` in one thread and in virtual time: the real recorder and sensors, and a real folder. */
#pragma once

#include "report/job_report.h"
#include "session/recorder.h"
#include "support/machine.h"

struct take {
    struct sim_world *world;
    struct path folder;
    struct recorder recorder;
    double sampled_s;
    bool opened[VISIBLE_GPUS_MAX];
    int sensors_tried;

    /* What `take_finish` reads back from the folder. */
    struct arena arena;
    struct recording recording;
    struct event_totals event_totals;
    struct power_stats power_stats;
    struct job_figures job;
    struct warnings warnings;
};

/* Starts on the GPUs that CUDA_VISIBLE_DEVICES allows. There is one take at a time. */
struct take *take_start(struct sim_world *world, double interval_s);

/* The same, but the GPUs are read every `poll_s`. */
struct take *take_start_polling(struct sim_world *world, double interval_s, double poll_s);

/* Reads the GPUs if that is due. */
void take_poll(struct take *take);

/* Lets time pass. With `busy`, every GPU works for half of each 0.46 s. */
void take_run_until(struct take *take, double time_s, bool busy);

/* Returns whether the folder has enough readings for a survey, over windows of 50 ms and 1 s. */
bool take_finish(struct take *take);

/* How many of the warnings hold `part`. */
int count_warnings(const struct warnings *warnings, const char *part);
