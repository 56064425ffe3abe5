/* What a kilowatt-hour costs. */
#pragma once

#define JOULES_IN_KWH 3.6e6

/* Either may be NAN, and then so is all that follows from it. */
struct tariff {
    double price; /* in the user's currency, which is never named */
    double carbon_g;
};

static inline double tariff_cost(struct tariff tariff, double energy_j)
{
    return tariff.price * energy_j / JOULES_IN_KWH;
}

static inline double tariff_carbon_g(struct tariff tariff, double energy_j)
{
    return tariff.carbon_g * energy_j / JOULES_IN_KWH;
}
