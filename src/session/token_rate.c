#include "session/token_rate.h"

#include <math.h>

#define SPAN_S 10

void token_rate_add(struct token_rate *rate, struct job_totals totals, double tokens)
{
    struct token_count now = {rate->latest.tokens + tokens, totals};

    if (rate->latest.tokens == 0)
        rate->older = rate->newer = now;
    if (totals.now_s - rate->newer.totals.now_s >= SPAN_S) {
        rate->older = rate->newer;
        rate->newer = now;
    }
    rate->latest = now;
}

static double per_second(const struct token_rate *rate, double amount)
{
    return token_rate_span_s(rate) > 0 ? amount / token_rate_span_s(rate) : NAN;
}

double token_rate_tokens_per_s(const struct token_rate *rate)
{
    return per_second(rate, rate->latest.tokens - rate->older.tokens);
}

double token_rate_power_w(const struct token_rate *rate)
{
    const struct job_totals *from = &rate->older.totals, *to = &rate->latest.totals;

    return from->gaps == to->gaps ? per_second(rate, to->used_j - from->used_j) : NAN;
}
