/* What can be changed to move a job's power. To add a lever, add a row to the table in levers.c. */
#pragma once

#include "policy/budget/turn.h"
#include "policy/gpu_settings.h"

enum { BATCH_FIGURE_MAX = 1 << 29 };

/* A batch that a trainer is about to generate. What the trainer cannot change is 0. */
struct batch_shape {
    int concurrency; /* the most sequences in flight at once */
    int granule;     /* which is a multiple of this */
    int group_size;
    int completion_length;
};

struct batch_call {
    long number; /* from 1, and the same in each of the job's processes */
    struct batch_shape own;
    int last_concurrency; /* that the batch before really had, or 0 if as it was told */
    bool served;          /* by another program, on GPUs of its own */
};

struct batch_answer {
    long number;
    struct batch_shape shape;
    double pause_s; /* before the batch */
};

enum lever_kind {
    LEVER_CONCURRENCY,
    LEVER_GROUP_SIZE,
    LEVER_COMPLETION_LENGTH,
    LEVER_PAUSE,
    LEVER_CLOCK,
    LEVER_POWER_LIMIT,
    LEVERS,
};

/* The least share by which a lever must move power to count as working. */
#define LEAST_AUTHORITY 0.03

#define LEVER_NAMES "concurrency, group-size, completion-length, pause, clock and power-limit"

/* All that levers can set. */
struct lever_settings {
    struct gpu_settings gpu;
    struct batch_shape batch;
    double pause; /* before a batch, as a share of the time at work */
};

struct lever {
    const char *name; /* as in options and files */
    const char *unit; /* of its settings; "" for a count or a share */
    bool needs_lease;
    bool adds_idle_time; /* and leaves the work alone, so a higher setting draws less power */

    /* The settings to try on a job and its GPUs. Either of those may be all zeros. */
    struct choices (*list)(struct batch_shape own, struct setting_range range);

    void (*apply)(struct lever_settings *settings, double value);
    void (*restore)(struct lever_settings *settings); /* NULL if a setting lasts only one batch */
};

extern const struct lever lever_table[LEVERS];

static inline const char *lever_name(enum lever_kind lever)
{
    return lever_table[lever].name;
}

bool lever_find(const char *name, enum lever_kind *lever);

/* Whether any of these levers changes a GPU, and so needs the daemon. */
bool levers_need_lease(const bool wanted[static LEVERS]);
