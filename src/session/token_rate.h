/* One process's token counts over the last 10 to 20 seconds, for the live joules per token. */
#pragma once

#include "policy/budget/live_job.h"

/* At one count: the process's tokens so far, and the job's totals. */
struct token_count {
    double tokens;
    struct job_totals totals;
};

/* A zeroed one has had no counts. */
struct token_rate {
    struct token_count older, newer, latest;
};

void token_rate_add(struct token_rate *rate, struct job_totals totals, double tokens);

static inline double token_rate_span_s(const struct token_rate *rate)
{
    return rate->latest.totals.now_s - rate->older.totals.now_s;
}

/* Each is NAN if unknown. */
double token_rate_tokens_per_s(const struct token_rate *rate);
double token_rate_power_w(const struct token_rate *rate);
