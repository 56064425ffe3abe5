#include "policy/kernels/playback.h"

#include <math.h>

/*
 * The lags are the means of the quarters of a log-normal whose 95th percentile is twice its median,
 * as measured on a V100. The tempo is for a GPU that has warmed or cooled since it was timed.
 */
static const struct chance {
    double lag, tempo;
} chances[] = {{0.59, 0.997}, {0.87, 0.999}, {1.16, 1.001}, {1.77, 1.003}};

/* As in a rank's lever, one change is under way at a time, and the core's goes first. */
struct knobs {
    struct lags lags;
    int cores;
    int in_force, asked, wanted;
    double acts_s;
};

static void ask_for_wanted(struct knobs *knobs, double now_s)
{
    int core_steps = knobs->wanted % knobs->cores - knobs->in_force % knobs->cores;

    knobs->asked = core_steps ? knobs->in_force + core_steps : knobs->wanted;
    knobs->acts_s = knobs->asked == knobs->in_force
                        ? INFINITY
                        : now_s + (core_steps ? knobs->lags.core_s : knobs->lags.memory_s);
}

static void want(struct knobs *knobs, int setting, double now_s)
{
    knobs->wanted = setting;
    if (isinf(knobs->acts_s))
        ask_for_wanted(knobs, now_s);
}

static struct cost play_once(const struct sequence *sequence, struct knobs *knobs, double tempo,
                             const struct wish *wishes, int count)
{
    struct cost sum = {0};
    int next = 0;

    for (int launch = 0; launch < sequence->count; launch++)
        for (double left = 1; left > 0;) {
            struct cost cost = launch_costs(sequence, launch)[knobs->in_force];
            double due_s = next < count ? tempo * wishes[next].at_s : INFINITY;
            double done = clamp((lesser(due_s, knobs->acts_s) - sum.time_s) / cost.time_s, 0, left);

            sum = cost_add(sum, (struct cost){done * cost.time_s, done * cost.energy_j});
            left -= done;
            if (left > 0 && due_s < knobs->acts_s) {
                want(knobs, wishes[next++].setting, sum.time_s);
            } else if (left > 0) {
                knobs->in_force = knobs->asked;
                ask_for_wanted(knobs, sum.time_s);
            }
        }
    want(knobs, wishes[count - 1].setting, sum.time_s);
    knobs->acts_s -= sum.time_s;
    return sum;
}

struct cost play_back(const struct sequence *sequence, struct lags lags, const struct wish *wishes,
                      int count)
{
    int home = wishes[count - 1].setting, cores = count_core_settings(sequence->table);
    struct cost mean = {0};

    for (const struct chance *chance = chances; chance < chances + COUNT_OF(chances); chance++) {
        struct lags lucky = {chance->lag * lags.core_s, chance->lag * lags.memory_s};
        struct knobs knobs = {lucky, cores, home, home, home, INFINITY};

        play_once(sequence, &knobs, chance->tempo, wishes, count);
        struct cost cost = play_once(sequence, &knobs, chance->tempo, wishes, count);
        mean.time_s += cost.time_s / COUNT_OF(chances);
        mean.energy_j += cost.energy_j / COUNT_OF(chances);
    }
    return mean;
}
