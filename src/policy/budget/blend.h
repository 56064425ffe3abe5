/* The fastest way to share time among settings, at a given mean risk. */
#pragma once

#include "policy/budget/setting_stats.h"

struct blend {
    int safe, bold;    /* which are the same if one setting takes all the time */
    double bold_share; /* of the time */
    double price;      /* the rate that a whole unit of risk buys there */
};

/* If every setting is riskier than `risk`, it is the least risky one. */
struct blend blend_find(const struct prospect *prospects, int count, double risk);
