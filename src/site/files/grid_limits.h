/* The limits that a file of grid events asks for, which may overlap, and which of them hold. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "site/curtailment.h"

enum { CLAIMS_MAX = 200000 };

struct claim {
    double start_s, end_s; /* the end may be INFINITY */
    double limit_w;
    double priority; /* the lowest wins, and then the lowest limit */
};

/* Start with only an arena. */
struct claims {
    struct arena *arena;
    int count, capacity;
    struct claim *items;
};

/* Passes over a claim that covers no time. */
bool claims_add(struct claims *claims, struct claim claim, struct error *error);

/* Gives each moment to the claim that wins it, and joins equal neighbours. Reorders the claims. */
bool claims_settle(struct claims *claims, struct arena *arena, struct curtailments *curtailments,
                   struct error *error);
