/* One process's token counts over the last 10 to 20 seconds, for the live figure. */
#pragma once

/* The totals at one count: the process's tokens, and all the GPUs' energy. */
struct running_totals {
    double at_s, tokens;
    double used_j; /* may be NAN */
    long gaps;     /* in that */
};

/* A zeroed one has had no counts. */
struct token_rate {
    struct running_totals older, newer, latest;
};

/* Sets `now.tokens` itself. */
void token_rate_add(struct token_rate *token_rate, struct running_totals now, double tokens);

/* Each is NAN if unknown. */
double token_rate_tokens_per_s(const struct token_rate *token_rate);
double token_rate_power_w(const struct token_rate *token_rate);
