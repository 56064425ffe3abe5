/* A client's end of its lease. One request is under way at a time, and the newest wish wins. */
#pragma once

#include "base/error.h"
#include "base/stats.h"
#include "steer/reins.h"
#include "wire/link.h"

/* Start with `{.daemon = ...}`. Without a connection it does nothing. */
struct lever {
    struct link daemon;
    bool leased;
    int wanted_mhz, asked_mhz; /* 0 is unlocked */
    int wanted_memory_mhz, asked_memory_mhz;
    int wanted_w, asked_w; /* of the power limit; 0 is as found */
    struct leeway leeway;  /* whose limits become 0 once one is refused */
    struct error limit_trouble;
    bool has_limited;    /* so a limit that is refused may be stuck low */
    bool memory_refused; /* after which that clock is only ever unlocked */
    bool waiting, waits_for_limit, waits_for_memory;
    double asked_s;
    struct tally switch_s;  /* from request to reply */
    double usual_switch_s;  /* the same, smoothed over all steps */
    double memory_switch_s; /* and of the memory clock; 0 until it has changed */
};

void lever_request_lease(struct lever *lever, const char *uuid, double now_s);

/* Takes replies and sends what is wanted. On failure the lease has been given up. */
bool lever_poll(struct lever *lever, double now_s, struct error *error);

/* Ends the lease, at which the daemon restores the GPU. */
void lever_release(struct lever *lever);
