/*
 * Follows one GPU's energy and clock. The driver can stall, so `meter_poll` gets a thread of its
 * own; the other functions may be called from any thread and never wait for the driver.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "gpu/energy_counter.h"
#include "policy/budget/power_model.h"

#define METER_PERIOD_S 0.02

enum { METER_TICKS = 64 };

/* The readings of energy in each period, for a budget that is held by pausing. */
enum { CLOSE_READINGS = 4 };

/* The energy used up to some time. Totals with different `gaps` cannot be subtracted. */
struct energy_total {
    double at_s, energy_j;
    long gaps;
};

enum meter_state { METER_STARTING, METER_RUNNING, METER_FAILED };

struct meter {
    char uuid[GPU_TEXT_SIZE];
    atomic_bool working;    /* the GPU is inside a pass, so its clock is worth sampling */
    _Atomic double asked_s; /* when its lock was asked for */
    atomic_int asked_mhz;   /* 0 without one */

    /* `facts` and `integrated` are set before the state leaves STARTING, `error` before FAILED. */
    _Atomic enum meter_state state;
    struct gpu_facts facts;
    bool integrated;
    struct error error;

    struct driver driver;
    struct device device;
    struct energy_counter counter;
    double latest_mhz, fall_asked_s;
    int falls_to_mhz; /* 0 unless a fall is being timed */

    pthread_mutex_t mutex; /* guards the rest */
    struct energy_total ticks[METER_TICKS];
    long tick_count;
    double tick_within_s; /* how well the latest is timed */
    double mhz_sum;
    int mhz_samples;
    unsigned reasons;
    double lag_s;
};

/* `uuid` is NULL for a process that has no GPU. */
void meter_init(struct meter *meter, const char *uuid);

/* Call every METER_PERIOD_S. */
void meter_poll(struct meter *meter, double now_s);

/* Reads only the energy. Calls between the polls time the counter's steps more closely. */
void meter_poll_energy(struct meter *meter, double now_s);

/* Its time is 0 until there is one. */
struct counter_step meter_latest_step(struct meter *meter);

/* Sets the total at `total->at_s`, or NAN if unknown. Returns false if it is too soon to say. */
bool meter_total(struct meter *meter, struct energy_total *total);

/* What the clock did while the GPU worked, since the last call. */
struct clock_summary {
    double core_mhz;  /* the mean, or NAN */
    unsigned reasons; /* every one that was seen for holding it down */
    double lag_s;     /* the longest that a lower clock was seen to take to act; or 0 */
};

struct clock_summary meter_take_clock(struct meter *meter);
