#include "sim/evaluation/evaluation.h"

#include <math.h>

#include "policy/budget/replay.h"

/* The published rule, on a step's mean power as a share of the budget. */
#define STEP_DOWN_ABOVE 0.9
#define STEP_UP_BELOW 0.7

#define CAP_SHARE 0.97 /* of each GPU's share, so that a sensor's noise is no violation */

enum { RECORDED_TURNS = 24, SWEEP_ROUNDS = 10, TRAINING_STEPS = 60000 };

#define TRAINING_SEED UINT64_C(0x100000000) /* which no evaluated run has */

/*
 * The uncontrolled job on one GPU breaks its budget in 0.39% of readings, and so would be within
 * the usual 1%. It gets a thirteenth of that instead, and the time of the published 500 steps.
 */
struct experiment experiment_as_published(const struct grpo_job *job, enum lever_kind lever)
{
    bool sharded = job->gpus > 1;

    return (struct experiment){
        .job = job,
        .lever = lever,
        .terms = {.budget_w = job->budget_w, .violations = sharded ? 0.01 : 0.0003},
        .duration_s = sharded ? 7200 : 27500,
    };
}

struct contest {
    const struct experiment *experiment;
    struct choices choices;
    int own; /* the job's setting, in the menu */
    struct policy trained;
    const struct policy *policy;

    struct simulated_job simulated_job;
    struct steerer steerer;
    struct allowance judge, window_judges[JUDGED_WINDOWS_MAX];
};

static void choose_menu(struct contest *contest)
{
    static const double group_shares[] = {0.5, 0.75, 1, 1.5, 2};
    struct batch_shape shape = simulated_job_shape(contest->experiment->job);
    bool by_group = contest->experiment->lever == LEVER_GROUP_SIZE;

    for (int i = 0; by_group && i < COUNT_OF(group_shares); i++)
        choices_add(&contest->choices, round(group_shares[i] * shape.group_size));
    for (int eighths = 1; !by_group && eighths <= 8; eighths++)
        choices_add(&contest->choices, round(eighths * shape.concurrency / 8.0));
    contest->own = choices_find(&contest->choices, by_group ? shape.group_size : shape.concurrency);
}

/* As a user would: on a recording of each setting. */
static bool train(struct contest *contest, struct error *error)
{
    SCRATCH(arena);
    const struct experiment *experiment = contest->experiment;
    int count = RECORDED_TURNS * contest->choices.count;
    struct turn *turns = NEW(&arena, struct turn, count);
    struct replay *replay = NEW(&arena, struct replay, 1);
    struct training_stats training_stats;

    simulated_job_start(&contest->simulated_job, experiment->job, TRAINING_SEED);
    for (int i = 0; i < count && !arena.failed; i++) {
        turns[i] = simulated_job_step(&contest->simulated_job, experiment->lever,
                                      contest->choices.values[i % contest->choices.count]);
        turns[i].power_w = CLONE(&arena, turns[i].power_w, turns[i].readings);
    }
    if (arena.failed)
        return fail_memory(error);
    contest->policy = &contest->trained;
    return replay_fit(replay, turns, count, experiment->terms, TRAINING_SEED, &arena, error) &&
           replay_train(replay, TRAINING_STEPS, TRAINING_SEED, &contest->trained, &training_stats,
                        error);
}

/* A policy from a sweep has fewer settings than the other controllers, and keeps to its own. */
static bool check_settings(const struct choices *given, const struct choices *offered,
                           struct error *error)
{
    for (int i = 0; i < given->count; i++)
        if (choices_find(offered, given->values[i]) < 0)
            return refuse(error, "the policy has the setting %g, which this job lacks",
                          given->values[i]);
    return true;
}

static bool is_steered(enum contender contender)
{
    return contender >= TRAINED_POLICY;
}

/* Returns the first setting, or NAN on failure. */
static double start_run(struct contest *contest, enum contender contender, uint64_t seed,
                        struct error *error)
{
    const struct experiment *experiment = contest->experiment;
    struct terms terms = experiment->terms;
    struct steerer *steerer = &contest->steerer;

    simulated_job_start(&contest->simulated_job, experiment->job, seed);
    allowance_open(&contest->judge, terms);
    for (int w = 0; w < experiment->window_count; w++)
        allowance_open(&contest->window_judges[w],
                       (struct terms){terms.budget_w, 0, experiment->windows_s[w]});
    if (!is_steered(contender))
        return contest->choices.values[contest->own];

    const struct policy *policy = contender == TRAINED_POLICY ? contest->policy : NULL;
    if (!steerer_open(steerer, policy ? &policy->choices : &contest->choices, terms, policy, error))
        return NAN;
    if (contender == WITH_CLOCKS) {
        simulated_job_govern(&contest->simulated_job, terms);
        steerer_set_governed(steerer, contest->own);
    }
    return steerer_setting(steerer);
}

static double follow_rule(const struct contest *contest, const struct turn *turn)
{
    double load = turn_mean_w(turn) / contest->experiment->terms.budget_w;
    int at = choices_find(&contest->choices, turn->setting);

    at += (load < STEP_UP_BELOW && at + 1 < contest->choices.count) -
          (load > STEP_DOWN_ABOVE && at > 0);
    return contest->choices.values[at];
}

static void judge_turn(struct contest *contest, const struct turn *turn, struct showing *shown)
{
    for (int i = 0; i < turn->readings; i++) {
        allowance_judge(&contest->judge, GRPO_READING_S, turn->power_w[i]);
        for (int w = 0; w < contest->experiment->window_count; w++)
            allowance_judge(&contest->window_judges[w], GRPO_READING_S, turn->power_w[i]);
        if (shown->tokens.count == 0)
            shown->shown_w[shown->readings++ % SHOWN_READINGS] = (float)turn->power_w[i];
    }
}

static void score_run(const struct contest *contest, enum contender contender, double tokens,
                      struct showing *showing)
{
    const struct steerer *steerer = &contest->steerer;
    double over = allowance_share_over(&contest->judge);

    tally_add(&showing->tokens_per_j, tokens / contest->simulated_job.run.energy_j);
    tally_add(&showing->over, over);
    showing->worst_over = fmax(showing->worst_over, over);
    for (int w = 0; w < contest->experiment->window_count; w++)
        tally_add(&showing->over_window[w], allowance_share_over(&contest->window_judges[w]));
    if (contender == TRAINED_POLICY)
        tally_add(&showing->overridden,
                  (double)steerer->overridden / (double)steerer->setting_stats.turns);
    showing->dead_seeds += is_steered(contender) && steerer->diagnosis.state == LEVER_DEAD;
}

/* Gives the tokens of the experiment's duration, at the rate of the whole steps that cover it. */
static bool run_once(struct contest *contest, enum contender contender, uint64_t seed,
                     struct showing *showing, double *tokens, struct error *error)
{
    const struct experiment *experiment = contest->experiment;
    const struct grpo_run *run = &contest->simulated_job.run;
    enum lever_kind lever = contender == HARDWARE_CAP ? LEVER_POWER_LIMIT : experiment->lever;
    double setting = start_run(contest, contender, seed, error), made = 0;

    if (isnan(setting))
        return false;
    if (!isnan(showing->setting))
        setting = showing->setting;
    while (run->now_s < experiment->duration_s) {
        struct turn turn = simulated_job_step(&contest->simulated_job, lever, setting);
        made += turn.tokens;
        judge_turn(contest, &turn, showing);
        if (is_steered(contender) && !steerer_report(&contest->steerer, &turn, NAN, error))
            return false;
        if (is_steered(contender))
            setting = steerer_setting(&contest->steerer);
        else if (contender == THRESHOLD_RULE)
            setting = follow_rule(contest, &turn);
    }
    score_run(contest, contender, made, showing);
    *tokens = made * experiment->duration_s / run->now_s;
    tally_add(&showing->tokens, *tokens);
    return true;
}

/* With hindsight: the fastest within the allowance, or else the one least over budget. */
static bool find_best_static(struct contest *contest, double *best, struct error *error)
{
    double allowed = contest->experiment->terms.violations, least_over = INFINITY, most_tokens = 0;

    for (int i = 0; i < contest->choices.count; i++) {
        struct showing showing = {.setting = contest->choices.values[i]};
        double tokens;
        for (int seed = 1; seed <= contest->experiment->seeds; seed++)
            if (!run_once(contest, BEST_STATIC, seed, &showing, &tokens, error))
                return false;

        double over = greater(showing.over.mean, allowed);
        if (over < least_over || (over == least_over && showing.tokens.mean > most_tokens)) {
            least_over = over;
            most_tokens = showing.tokens.mean;
            *best = showing.setting;
        }
    }
    return true;
}

static bool run_seed(struct contest *contest, int seed, struct showing *showings,
                     struct error *error)
{
    double tokens[CONTENDERS];

    for (enum contender who = 0; who < CONTENDERS; who++)
        if (!run_once(contest, who, seed, &showings[who], &tokens[who], error))
            return false;
    for (enum contender who = 0; who < CONTENDERS; who++) {
        tally_add(&showings[who].gain_on_safe, tokens[who] / tokens[SAFE_STATIC] - 1);
        tally_add(&showings[who].gain_on_uncontrolled, tokens[who] / tokens[UNCONTROLLED] - 1);
    }
    return true;
}

static struct swept_lever sweep_lever(const struct experiment *experiment)
{
    struct sweep_request request = {
        .rounds = SWEEP_ROUNDS, .window_s = experiment->terms.window_s, .seed = TRAINING_SEED};
    struct lever_sweep sweep;

    request.wanted[experiment->lever] = true;
    simulated_job_sweep(experiment->job, &request, (struct turn_sink){0}, &sweep);
    return sweep.levers[experiment->lever];
}

bool evaluation_make(const struct experiment *experiment, struct evaluation *evaluation,
                     struct error *error)
{
    SCRATCH(arena);
    struct contest *contest = NEW(&arena, struct contest, 1);
    struct showing *showings = evaluation->showings;
    double share_w = CAP_SHARE * experiment->terms.budget_w / experiment->job->gpus;

    if (!contest)
        return fail_memory(error);
    contest->experiment = experiment;
    contest->policy = experiment->policy;
    choose_menu(contest);
    if (!terms_check(experiment->terms, error) ||
        !(contest->policy ? check_settings(&contest->policy->choices, &contest->choices, error)
                          : train(contest, error)))
        return false;

    *evaluation = (struct evaluation){
        .experiment = *experiment, .choices = contest->choices, .swept = sweep_lever(experiment)};
    for (enum contender who = 0; who < CONTENDERS; who++)
        showings[who].setting = NAN;
    showings[UNCONTROLLED].setting = contest->choices.values[contest->own];
    showings[SAFE_STATIC].setting = showings[UNCONTROLLED].setting / 2;
    showings[HARDWARE_CAP].setting = floor(clamp(share_w, GRPO_LEAST_LIMIT_W, GRPO_MOST_LIMIT_W));
    if (!find_best_static(contest, &showings[BEST_STATIC].setting, error))
        return false;
    for (int seed = 1; seed <= experiment->seeds; seed++)
        if (!run_seed(contest, seed, showings, error))
            return false;
    return true;
}
