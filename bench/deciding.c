/* How long a steerer takes to learn from a turn and choose the next setting. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "policy/budget/steerer.h"

enum { TURNS = 50000, READINGS = 20 };

#define TARGET_US 100

struct load {
    const char *name;
    int settings;
    double window_s;
    bool moves_budget, trained;
};

/* Gives the 99th percentile. */
static double time_decisions(struct load load)
{
    static struct steerer steerer;
    static struct policy policy;
    static double times_us[TURNS];
    struct random random = random_stream(1, 0);
    struct terms terms = {600, 0.01, load.window_s};
    struct error error;

    policy = (struct policy){.terms = terms};
    for (int i = 1; i <= load.settings; i++)
        choices_add(&policy.choices, i);
    network_start(&policy.network, load.settings, 1, &random);
    if (!steerer_open(&steerer, &policy.choices, terms, load.trained ? &policy : NULL, &error))
        return NAN;

    for (int t = 0; t < TURNS; t++) {
        double power_w[READINGS], share = steerer_setting(&steerer) / load.settings;
        double budget_w = load.moves_budget ? 600 + 140 * sin(t / 300.0) : NAN;
        struct turn turn = {steerer_setting(&steerer), 10, 1e4 * share, power_w, READINGS, false};

        for (int i = 0; i < READINGS; i++)
            power_w[i] = 400 + 300 * share + 15 * random_normal(&random);
        double began_s = clock_now_s();
        if (!steerer_report(&steerer, &turn, budget_w, &error))
            return NAN;
        times_us[t] = 1e6 * (clock_now_s() - began_s);
    }
    sort_ascending(times_us, TURNS);
    printf("  %-52s %6.1f %6.1f\n", load.name, times_us[TURNS / 2], times_us[TURNS - TURNS / 100]);
    return times_us[TURNS - TURNS / 100];
}

int main(void)
{
    static const struct load loads[] = {
        {"11 settings", 11, 0, false, false},
        {"11 settings, a new budget each turn", 11, 0, true, false},
        {"11 settings, a 5 min window, a trained policy", 11, 300, true, true},
        {"64 settings, a new budget each turn", SETTINGS_MAX, 0, true, false},
    };
    bool met = true;

    printf("A decision, measured in microseconds over %d turns    median    99%%\n", TURNS);
    for (int i = 0; i < COUNT_OF(loads); i++)
        met &= time_decisions(loads[i]) < TARGET_US;
    printf("The target is %d: %s\n", TARGET_US, met ? "met" : "MISSED");
    return !met;
}
