/* A node's side of the guarantee: which grants it takes, and what they leave it. */
#pragma once

#include "site/grant.h"

/* What one GPU may do. */
struct permit {
    int granted_w, safe_w;
    double expires_s;
    bool pause;
};

/* What the GPU falls to as its grant expires, and what it must come back with after any stop. */
static inline int permit_fallback_w(const struct permit *permit)
{
    return min_int(permit->granted_w, permit->safe_w);
}

static inline int permit_limit_w(const struct permit *permit, double now_s)
{
    return now_s < permit->expires_s ? permit->granted_w : permit_fallback_w(permit);
}

/* No job waits for a coordinator that has gone. */
static inline bool permit_pauses(const struct permit *permit, double now_s)
{
    return permit->pause && now_s < permit->expires_s;
}

/* Start with the incarnation, the count, and permits that have expired at each GPU's stored
 * fallback. */
struct permits {
    long incarnation;
    struct grant_id taken;
    double taken_s, lifetime_s;
    int count;
    struct permit items[NODE_GPUS_MAX];
};

/* Returns whether the grant was taken. */
bool permits_take(struct permits *permits, const struct grant *grant, double now_s);
