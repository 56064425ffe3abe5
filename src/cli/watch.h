/* Runs a job under a recorder, as `measure`, `run --budget` and `control sweep` do. */
#pragma once

#include "analysis/runs/job_figures.h"
#include "cli/wrapper.h"
#include "report/job_report.h"
#include "session/sampler.h"

/* One who changes the job as it runs. Without a recording, only `stop` is called. */
struct overseer {
    void *self;
    double period_s;
    void (*start)(void *self); /* before the job */
    void (*tick)(void *self, double now_s);
    void (*stop)(void *self);
    void (*describe)(void *self, struct measurement *measurement);
};

struct watch {
    /* To be set first. */
    char **command;
    double interval_s;
    struct power_stats_options wanted;
    struct label labels[REPEATS_MAX];
    int label_count;
    struct visible_gpus more_gpus; /* than those that the job can see */
    bool json, sidecar, steers;
    struct overseer overseer; /* zeroed for none */

    struct path page; /* empty for none */
    struct run_folder folder;
    struct rank_server board;
    struct recorder recorder;
    struct sampler sampler;
    bool recording, started;
};

/* A process has one, which is never freed: a thread that is stuck in the driver may outlive it. */
struct watch *watch_get(void);

/* Refuses outputs that could not be written. Either may be NULL. */
bool watch_reserve(struct watch *watch, const char *output, const char *html, struct error *error);

/* Runs the job and reports on it. Returns its status. */
int watch_job(struct watch *watch);
