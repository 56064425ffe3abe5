#include "session/token_rate.h"

#include <math.h>

#define SPAN_S 10

void token_rate_add(struct token_rate *token_rate, struct running_totals now, double tokens)
{
    now.tokens = token_rate->latest.tokens + tokens;
    if (token_rate->latest.tokens == 0)
        token_rate->older = token_rate->newer = now;
    if (now.at_s - token_rate->newer.at_s >= SPAN_S) {
        token_rate->older = token_rate->newer;
        token_rate->newer = now;
    }
    token_rate->latest = now;
}

static double per_second(const struct token_rate *token_rate, double amount)
{
    double span_s = token_rate->latest.at_s - token_rate->older.at_s;

    return span_s > 0 ? amount / span_s : NAN;
}

double token_rate_tokens_per_s(const struct token_rate *token_rate)
{
    return per_second(token_rate, token_rate->latest.tokens - token_rate->older.tokens);
}

double token_rate_power_w(const struct token_rate *token_rate)
{
    if (token_rate->latest.gaps != token_rate->older.gaps)
        return NAN;
    return per_second(token_rate, token_rate->latest.used_j - token_rate->older.used_j);
}
