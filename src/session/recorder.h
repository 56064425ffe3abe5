/*
 * Keeps the record of a job under `measure`: hears its processes, tells each GPU's sensor the
 * phase, and writes the events. It is given links and the time, and polls no sensor itself, so the
 * same code runs live and in virtual time.
 */
#pragma once

#include "analysis/runs/job_figures.h"
#include "base/clock.h"
#include "gpu/visible_gpus.h"
#include "session/forecaster.h"
#include "session/sensor.h"
#include "session/token_rate.h"

enum { CALLERS_MAX = RANK_TABLE_MAX + 1 };

#define RECORDER_PERIOD_S 0.5
#define ROLLOUT_PHASE "rollout"

struct recorded_gpu {
    struct sensor *sensor;
    bool announced, troubled;
};

/* One connection from a process: a rank's, or the one for its notes. */
struct caller {
    struct link *link; /* NULL while the place is free */
    int process;       /* from 1, and never used again */
    int rank;          /* -1 unless it is one */
    int gpu;           /* -1 if unknown */
    const char *phase; /* as a cell, or NULL */
    long phase_turn;   /* 0 until it marks one; later marks have higher turns */
    struct token_rate token_rate;
};

/* One who changes the job, and so follows what the recorder hears. */
struct observer {
    void *self; /* NULL for none */
    void (*hear_event)(void *self, const struct event *event);
    struct batch_answer (*hear_batch)(void *self, const struct batch_call *call);
};

struct recorder {
    struct sensor_group sensor_group;
    FILE *events;
    void (*say)(const char *warning);
    struct observer observer;

    struct recorded_gpu gpus[VISIBLE_GPUS_MAX];
    int gpu_count;
    struct caller callers[CALLERS_MAX];
    int caller_count, processes;
    double now_s;
    struct wait_timer wait_timer;

    struct event_totals event_totals;
    struct forecaster forecaster;
    struct names phases;
    long phase_turns;
    int stepping_rank; /* whose steps are the job's, or -1 */

    struct warnings warnings, troubles; /* the second without the names of GPUs */
    struct error rank_trouble;
};

struct recorder_options {
    double interval_s;    /* between rows of power.csv */
    double poll_s;        /* between readings, if they must be more frequent than that; or 0 */
    double epoch_s;       /* see struct rig */
    FILE *power, *events; /* which it takes over */
    void (*say)(const char *warning);
    bool changes_job; /* so that nothing can be forecast from its steps */
};

/* `recorder` must be zeroed. */
void recorder_open(struct recorder *recorder, const struct recorder_options *options,
                   const struct visible_gpus *visible_gpus, double now_s);

/* A label from the command line, which the job cannot change. */
void recorder_label(struct recorder *recorder, const char *key, const char *value);

/* Takes what a process has sent. Returns false once its link has ended and can be closed. */
bool recorder_hear(struct recorder *recorder, struct link *link, double now_s);

/* Each warning is said once, and stays in the folder. */
void recorder_warn(struct recorder *recorder, const char *subject, const char *text);

/* The energy that all the GPUs have used, as of the latest call that was told the time. */
struct running_totals recorder_read_running_totals(const struct recorder *recorder);

struct total_power {
    double power_w;  /* NAN if any GPU's reading is missing or stale */
    double age_s;    /* of the oldest */
    bool capped;     /* any GPU is at its power limit */
    bool generating; /* any is in the phase ROLLOUT_PHASE */
};

struct total_power recorder_read_total(struct recorder *recorder, double now_s);

/* Checks on the GPUs and flushes the files. Call every RECORDER_PERIOD_S. */
void recorder_tend(struct recorder *recorder, double now_s);

/* Records that a GPU's sensor is not answering. */
void recorder_give_up(struct recorder *recorder, int gpu, double now_s);

/* Call when the job has ended and the sensors have finished. */
void recorder_finish(struct recorder *recorder, double now_s);
void recorder_free(struct recorder *recorder);
