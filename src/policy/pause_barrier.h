/*
 * A site's pause stops all of a job's hosts before the same step, so that none is left waiting in a
 * collective. If one is past that step, or never reaches it, the others resume and a later step is
 * chosen.
 */
#pragma once

#include <stdbool.h>

/* A zeroed barrier asks for no pause. */
struct pause_barrier {
    long step;       /* 0 for none */
    bool taken;      /* all hosts wait */
    int misses;      /* steps that were chosen without success */
    double gather_s; /* when the first host was seen waiting; 0 until one is */
};

struct job_hosts {
    int count, waiting; /* all of them, and those that wait at the barrier */
    long furthest;      /* the latest step that any is about to begin */
    double step_s;      /* NAN if unknown */
    double trip_s;      /* for an order to reach them */
    int queued;         /* the most steps that any has been ahead of its GPU */
};

/* Call for as long as the site asks for a pause. */
void pause_barrier_advance(struct pause_barrier *barrier, struct job_hosts hosts, double now_s);

#define STOP_MAX_S 600 /* so that one stall does not make every later pause hours early */

/* Learns how long a job may take to reach a barrier. It starts zeroed. */
struct stop_timer {
    long steps;
    double stepped_s; /* when the latest of them ended; 0 if the next is not to be timed */
    double speed;     /* the highest since then */
    double stop_s;    /* at full speed, in whole seconds; 0 until it is known */
};

struct job_pace {
    long steps;   /* that have ended */
    double speed; /* under its power limit, as a share of its full speed */
    bool pausing;
};

/*
 * A job stops after the longest time from one step's end to the next, with any evaluation or
 * checkpoint, and the steps that its hosts may have queued, which are at least one.
 */
void stop_timer_observe(struct stop_timer *timer, struct job_pace pace, struct job_hosts hosts,
                        double now_s);
