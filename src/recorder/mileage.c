#include "recorder/mileage.h"

#include <math.h>

#define SPAN_S 10

void mileage_add(struct mileage *mileage, struct milestone now, double tokens)
{
    now.tokens = mileage->latest.tokens + tokens;
    if (mileage->latest.tokens == 0)
        mileage->older = mileage->newer = now;
    if (now.at_s - mileage->newer.at_s >= SPAN_S) {
        mileage->older = mileage->newer;
        mileage->newer = now;
    }
    mileage->latest = now;
}

static double per_second(const struct mileage *mileage, double amount)
{
    double span_s = mileage->latest.at_s - mileage->older.at_s;

    return span_s > 0 ? amount / span_s : NAN;
}

double mileage_tokens_per_s(const struct mileage *mileage)
{
    return per_second(mileage, mileage->latest.tokens - mileage->older.tokens);
}

double mileage_power_w(const struct mileage *mileage)
{
    if (mileage->latest.gaps != mileage->older.gaps)
        return NAN;
    return per_second(mileage, mileage->latest.used_j - mileage->older.used_j);
}
