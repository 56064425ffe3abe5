/* Tests one GPU: times its sensors, tries each control, and checks that it is restored. */
#pragma once

#include "base/stats.h"
#include "gpu/capabilities.h"

/* What a GPU does under the load. Whatever is unknown is NAN. */
struct operating_point {
    double kernel_s, power_w, core_mhz, memory_mhz, limit_w;
    unsigned reasons;
};

enum control { CONTROL_CORE, CONTROL_MEMORY, CONTROL_LIMIT, CONTROLS };

enum verdict {
    VERDICT_UNTRIED,
    VERDICT_FAILED,   /* a call was refused, or got no answer */
    VERDICT_IGNORED,  /* it was accepted, and nothing changed */
    VERDICT_ACCEPTED, /* likewise, but the load could not have shown a change */
    VERDICT_INEXACT,  /* it acts, but not as asked or not every time */
    VERDICT_WORKS,
};

enum direction { DOWN, UP, DIRECTIONS };

/* A control is switched back and forth between two settings. */
struct control_test {
    enum verdict verdict;
    struct error reason;   /* why it is untried, failed or inexact */
    int asked[DIRECTIONS]; /* in MHz or watts */
    bool seen[DIRECTIONS]; /* so it has an operating point */
    struct operating_point points[DIRECTIONS];
    struct window call_s;              /* from a request to its answer */
    struct window delay_s[DIRECTIONS]; /* from a request until kernels run at the new speed */
};

struct sensor_test {
    double interval_s; /* at which they could be read */
    double counter_period_s, power_period_s, lag_s, counter_ratio;
};

enum restoration { RESTORED, NOT_RESTORED, UNCHECKED };

/* Start with one that is zeroed but for its `capabilities`. */
struct gpu_test {
    struct capabilities capabilities;
    struct error skip_reason; /* why it is left alone; empty if it is not */

    bool loaded;          /* so it has sensors' figures and an operating point as found */
    struct error trouble; /* what cut it short */
    struct sensor_test sensors;
    struct operating_point found;
    struct control_test controls[CONTROLS];
    enum restoration restoration;
    struct error doubt; /* unless it is restored */
};

/* The program that a GPU test runs in. */
struct host {
    const char *socket; /* the daemon's */
    void *self;
    bool (*is_interrupted)(void *self); /* called every few milliseconds, so it may do other work */
};

void gpu_test_run(struct gpu_test *gpu_test, const struct host *host);

/* What a control sets, as an operating point shows it. */
double point_value(const struct operating_point *point, enum control control);
