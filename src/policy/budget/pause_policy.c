/*
 * The ranks' forecasts err, so they are given a little less than the budget. That margin widens
 * with each window that is over, and narrows so slowly that a part of the allowance is spent.
 */
#include "policy/budget/pause_policy.h"

#include <limits.h>
#include <math.h>

#include "base/text.h"

enum { LATE_SLOTS = PAUSE_SLOTS / 2 }; /* after which a counter is no longer waited for */

/* As shares of the budget. */
#define MOST_AIM 0.994
#define LEAST_AIM 0.9
#define AIM_CUT 0.002     /* or twice that, once half of the allowance is spent */
#define START_MARGIN 0.04 /* which fades as the ranks learn their GPUs */
#define LEARNING_S 2

#define ALLOWANCE_SPENT 0.4
#define NEAR_MISS_S 0.35 /* windows that are over for longer are no fault of the margin */
#define LONG_OVER_S 2
#define WINDOW_ROOM 1.2 /* in a window that is suggested */
#define SETTLED_S 3     /* after the first pause, when the ranks know their GPUs and passes */

#define NOT_HELD "the budget is not held"

void pause_policy_open(struct pause_policy *policy, struct pause_table *table, double window_s)
{
    table->version = PAUSE_TABLE_VERSION;
    table->window_s = window_s;
    table->budget_w = INFINITY;
    *policy = (struct pause_policy){.table = table,
                                    .aim = MOST_AIM,
                                    .result.shortest_window_s = NAN,
                                    .least_w = INFINITY,
                                    .first_paused_s = INFINITY};
}

void pause_policy_turn_on(struct pause_policy *policy, struct live_job *job)
{
    if (!policy->on)
        TEXT_COPY(job->decision.notice,
                  "pauses hold mean power and not peaks, and cost more speed and energy than a "
                  "power limit. The shortest window that they can hold is the longest pass and its "
                  "pause, which is about 0.2 s for passes of 0.1 s");
    policy->on = true;
}

/* Until a rank has joined there is no telling which GPUs will have none. */
void pause_policy_set_terms(struct pause_policy *policy, double budget_w, struct job_power power)
{
    if (!policy->on)
        return;

    bool has_ranks = pause_table_add_up(policy->table, power.now_s).gpus > 0;
    double aim = policy->aim - START_MARGIN * exp(-policy->joined_s / LEARNING_S);
    policy->table->budget_w = aim * budget_w - (has_ranks ? power.other_w : 0);
}

/* A rank that has only just joined has no slots for a time that readings have covered anyway. */
bool pause_policy_is_measured(struct pause_policy *policy, double now_s)
{
    const struct pause_table *table = policy->table;
    long oldest = (long)(now_s / PAUSE_SLOT_S) - LATE_SLOTS, first = oldest, end = LONG_MAX;

    for (int i = 0; policy->on && i < pause_table_size(table); i++) {
        const struct pause_row *row = &table->rows[i];

        if (!pause_row_counts(table, row, now_s))
            continue;
        first = row->first_slot > first ? row->first_slot : first;
        end = row->end_slot < end ? row->end_slot : end;
    }

    bool is_measured = end > oldest && end < LONG_MAX;
    first = is_measured ? first : oldest + LATE_SLOTS;
    policy->slot = first > policy->slot ? first : policy->slot;
    policy->end_slot = end;
    return is_measured;
}

bool pause_policy_next_sample(struct pause_policy *policy, struct job_sample *sample)
{
    const struct pause_table *table = policy->table;
    long from = policy->slot, to = from + 1;

    if (to >= policy->end_slot)
        return false;
    policy->slot = to;
    sample->seconds = PAUSE_SLOT_S;
    sample->power.power_w = sample->power.other_w;
    for (int i = 0; i < pause_table_size(table); i++) {
        const struct pause_row *row = &table->rows[i];

        if (pause_row_counts(table, row, sample->power.now_s) && from >= row->first_slot)
            sample->power.power_w +=
                (row->slots_j[to % PAUSE_SLOTS] - row->slots_j[from % PAUSE_SLOTS]) / PAUSE_SLOT_S;
    }
    return true;
}

static void count_pauses(struct pause_policy *policy, struct live_job *job,
                         struct pause_totals totals, struct job_sample sample)
{
    struct pause_result *result = &policy->result;
    double gpu_s = 0;

    for (int i = 0; i < pause_table_size(policy->table); i++)
        gpu_s += policy->table->rows[i].paused_s;

    policy->gpus = max_int(policy->gpus, totals.gpus);

    double more_s = (gpu_s - policy->paused_gpu_s) / max_int(policy->gpus, 1);
    job->decision.paused_gpu_s += gpu_s - policy->paused_gpu_s;
    policy->paused_gpu_s = gpu_s;
    if (gpu_s > 0)
        policy->first_paused_s = lesser(policy->first_paused_s, job->now_s);
    result->paused_s += more_s;
    result->paused_j += more_s * (totals.idle_w + sample.power.other_w);
    if (totals.gpus == 0)
        return;
    policy->joined_s += sample.seconds;
    policy->joined_j += sample.seconds * sample.power.power_w;
    if (totals.seen_s > policy->seen_s || more_s > 0) {
        result->marked_s = policy->joined_s;
        result->marked_j = policy->joined_j;
    }
    policy->seen_s = totals.seen_s;
}

static void warn_once(struct live_job *job, bool *said, const char *subject, struct error text)
{
    if (!*said)
        live_job_warn(job, subject, text.text);
    *said = true;
}

static void warn_too_low(struct pause_policy *policy, struct live_job *job, double idle_w,
                         double budget_w)
{
    struct error text;

    error_set(
        &text, false,
        "the GPUs draw %.0f W when idle, %s their %.0f W, so the job will work for only %.0f%% of "
        "the time (raise the budget, or set CUDA_VISIBLE_DEVICES to the job's GPUs)",
        idle_w, idle_w > budget_w ? "which is more than" : "which leaves too little of", budget_w,
        100 * LEAST_WORKING_SHARE);
    warn_once(job, &policy->said_too_low, "the budget cannot be held", text);
}

static void warn_unmarked(struct pause_policy *policy, struct live_job *job)
{
    struct error text = {"the job has marked no step or pass so far, so it cannot be paused (it "
                         "must train with PyTorch or call Wattshed's API, or else add --sudo)",
                         false};

    warn_once(job, &policy->said_unmarked, NOT_HELD, text);
}

/* A segment fits a window only if the window's spare power pays for all of its work. */
static void check_window(struct pause_policy *policy, struct live_job *job,
                         struct pause_totals totals)
{
    const struct pause_table *table = policy->table;
    double shortest_s = totals.longest_j / (table->budget_w - totals.idle_w);
    const char *units = table->staged ? "pipeline's steps" : "job's passes";
    struct error text;

    policy->result.shortest_window_s = shortest_s;
    if (shortest_s > table->window_s) {
        error_set(&text, false,
                  "with this %s, the shortest window that pauses can hold is %.3g s, so only mean "
                  "power is held (add --window %.0fs, or --sudo)",
                  units, shortest_s, ceil(WINDOW_ROOM * shortest_s));
        warn_once(job, &policy->said_too_long, NOT_HELD " in every window", text);
    } else if (!policy->said_window) {
        text_format(job->decision.notice, sizeof job->decision.notice,
                    "with this %s, the shortest window that pauses can hold is %.2g s", units,
                    shortest_s);
    }
    policy->said_window = true;
}

static void explain_long_excess(struct pause_policy *policy, struct live_job *job,
                                const struct allowance *allowance)
{
    struct error text = {"the job cannot be paused between its marks, as in a long pass, a "
                         "pipeline's step or generation, and makes up for that afterwards",
                         false};

    if (policy->table->joined == 0 && policy->least_w > allowance->terms.budget_w)
        warn_too_low(policy, job, policy->least_w, allowance->terms.budget_w);
    else if (policy->table->joined == 0)
        warn_unmarked(policy, job);
    else if (!policy->said_too_long && !policy->said_too_low)
        warn_once(job, &policy->said_over, NOT_HELD " in every window", text);
}

void pause_policy_observe(struct pause_policy *policy, struct live_job *job,
                          const struct allowance *allowance, struct job_sample sample,
                          double level_w)
{
    if (!policy->on)
        return;

    struct pause_totals totals = pause_table_add_up(policy->table, job->now_s);
    bool is_too_low = policy->table->budget_w <= least_budget_w(totals);
    bool is_settled = totals.gpus > 0 && job->now_s > policy->first_paused_s + SETTLED_S;

    count_pauses(policy, job, totals, sample);
    policy->least_w = lesser(policy->least_w, sample.power.power_w);
    policy->over_s = level_w > allowance->terms.budget_w ? policy->over_s + sample.seconds : 0;
    if (is_settled && is_too_low)
        warn_too_low(policy, job, totals.idle_w + sample.power.other_w, allowance->terms.budget_w);
    else if (is_settled && totals.gpus == policy->gpus && totals.longest_j > 0)
        check_window(policy, job, totals);
    if (policy->over_s > LONG_OVER_S && !(totals.gpus > 0 && is_too_low))
        explain_long_excess(policy, job, allowance);

    bool can_hold = totals.gpus > 0 && !is_too_low &&
                    !(policy->result.shortest_window_s > policy->table->window_s);
    if (policy->over_s == 0)
        policy->aim += AIM_CUT * ALLOWANCE_SPENT * allowance->terms.violations;
    else if (can_hold && policy->over_s < NEAR_MISS_S)
        policy->aim -= allowance_left(allowance) < allowance->over ? 2 * AIM_CUT : AIM_CUT;
    policy->aim = clamp(policy->aim, LEAST_AIM, MOST_AIM);
}

void pause_policy_mention_nodes(struct pause_policy *policy, struct live_job *job)
{
    if (!policy->on || policy->said_nodes || *job->decision.notice)
        return;
    policy->said_nodes = true;
    TEXT_COPY(job->decision.notice,
              "each wattshed run pauses its own ranks for its share of the budget, so they may "
              "wait for another's in a collective");
}

void pause_policy_finish(struct pause_policy *policy, struct live_job *job,
                         const struct allowance *allowance)
{
    if (policy->on && policy->table->joined == 0 && allowance->over > 0)
        warn_unmarked(policy, job);
}
