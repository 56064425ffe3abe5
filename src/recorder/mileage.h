/* One process's token counts over the last 10 to 20 seconds, for the live figure. */
#pragma once

/* The totals at one count: the process's tokens, and all the GPUs' energy. */
struct milestone {
    double at_s, tokens;
    double used_j; /* may be NAN */
    long gaps;     /* in that */
};

/* A zeroed one has had no counts. */
struct mileage {
    struct milestone older, newer, latest;
};

/* Sets `now.tokens` itself. */
void mileage_add(struct mileage *mileage, struct milestone now, double tokens);

/* Each is NAN if unknown. */
double mileage_tokens_per_s(const struct mileage *mileage);
double mileage_power_w(const struct mileage *mileage);
