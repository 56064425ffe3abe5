/*
 * Every controller runs the same simulated job with the same seeds, so their results are compared
 * seed by seed. PPO is trained first, on a recording with a seed of its own.
 */
#include "sim/evaluation/evaluation.h"

#include "policy/budget/replay.h"
#include "report/sweep_report.h"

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

struct evaluator {
    const struct experiment *experiment;
    struct choices choices;
    int own; /* the index of the job's own setting among those */
    struct policy trained;
    const struct policy *policy;

    struct simulated_job job;
    struct steerer steerer;
    struct allowance allowance, window_allowances[JUDGED_WINDOWS_MAX];
};

static void list_choices(struct evaluator *evaluator)
{
    static const double group_shares[] = {0.5, 0.75, 1, 1.5, 2};
    struct batch_shape shape = simulated_job_shape(evaluator->experiment->job);
    bool by_group = evaluator->experiment->lever == LEVER_GROUP_SIZE;

    for (int i = 0; by_group && i < COUNT_OF(group_shares); i++)
        choices_add(&evaluator->choices, round(group_shares[i] * shape.group_size));
    for (int eighths = 1; !by_group && eighths <= 8; eighths++)
        choices_add(&evaluator->choices, round(eighths * shape.concurrency / 8.0));
    evaluator->own =
        choices_find(&evaluator->choices, by_group ? shape.group_size : shape.concurrency);
}

/* Trains PPO as a user would, on a recording of each setting. */
static bool train(struct evaluator *evaluator, struct error *error)
{
    SCRATCH(arena);
    const struct experiment *experiment = evaluator->experiment;
    int count = RECORDED_TURNS * evaluator->choices.count;
    struct turn *turns = NEW(&arena, struct turn, count);
    struct replay *replay = NEW(&arena, struct replay, 1);
    struct training_stats stats;

    simulated_job_start(&evaluator->job, experiment->job, TRAINING_SEED);
    for (int i = 0; i < count && !arena.failed; i++) {
        turns[i] = simulated_job_step(&evaluator->job, experiment->lever,
                                      evaluator->choices.values[i % evaluator->choices.count]);
        turns[i].power_w = CLONE(&arena, turns[i].power_w, turns[i].readings);
    }
    if (arena.failed)
        return fail_memory(error);
    evaluator->policy = &evaluator->trained;
    return replay_fit(replay, turns, count, experiment->terms, TRAINING_SEED, &arena, error) &&
           replay_train(replay, TRAINING_STEPS, TRAINING_SEED, &evaluator->trained, &stats, error);
}

/* A policy from a sweep has fewer settings than the other controllers, and keeps to its own. */
static bool check_settings(const struct choices *given, const struct choices *listed,
                           struct error *error)
{
    for (int i = 0; i < given->count; i++)
        if (choices_find(listed, given->values[i]) < 0)
            return refuse(error, "the policy has the setting %g, which this job lacks",
                          given->values[i]);
    return true;
}

static bool is_steered(enum controller controller)
{
    return controller >= TRAINED_POLICY;
}

/* Returns the first setting, or NAN on failure. */
static double start_run(struct evaluator *evaluator, enum controller controller, uint64_t seed,
                        struct error *error)
{
    const struct experiment *experiment = evaluator->experiment;
    struct terms terms = experiment->terms;
    struct steerer *steerer = &evaluator->steerer;

    simulated_job_start(&evaluator->job, experiment->job, seed);
    allowance_open(&evaluator->allowance, terms);
    for (int w = 0; w < experiment->window_count; w++)
        allowance_open(&evaluator->window_allowances[w],
                       (struct terms){terms.budget_w, 0, experiment->windows_s[w]});
    if (!is_steered(controller))
        return evaluator->choices.values[evaluator->own];

    const struct policy *policy = controller == TRAINED_POLICY ? evaluator->policy : NULL;
    if (!steerer_open(steerer, policy ? &policy->choices : &evaluator->choices, terms, policy,
                      error))
        return NAN;
    if (controller == WITH_CLOCKS) {
        simulated_job_govern(&evaluator->job, terms);
        steerer_set_governed(steerer, evaluator->own);
    }
    return steerer_setting(steerer);
}

static double follow_rule(const struct evaluator *evaluator, const struct turn *turn)
{
    double load = turn_mean_w(turn) / evaluator->experiment->terms.budget_w;
    int at = choices_find(&evaluator->choices, turn->setting);

    at += (load < STEP_UP_BELOW && at + 1 < evaluator->choices.count) -
          (load > STEP_DOWN_ABOVE && at > 0);
    return evaluator->choices.values[at];
}

static void judge_turn(struct evaluator *evaluator, const struct turn *turn,
                       struct tallies *tallies)
{
    for (int i = 0; i < turn->readings; i++) {
        allowance_judge(&evaluator->allowance, GRPO_READING_S, turn->power_w[i]);
        for (int w = 0; w < evaluator->experiment->window_count; w++)
            allowance_judge(&evaluator->window_allowances[w], GRPO_READING_S, turn->power_w[i]);
        if (tallies->tokens.count == 0)
            tallies->shown_w[tallies->readings++ % SHOWN_READINGS] = (float)turn->power_w[i];
    }
}

static void tally_run(const struct evaluator *evaluator, enum controller controller, double tokens,
                      struct tallies *tallies)
{
    const struct steerer *steerer = &evaluator->steerer;
    double over = allowance_share_over(&evaluator->allowance);

    tally_add(&tallies->tokens_per_j, tokens / evaluator->job.run.energy_j);
    tally_add(&tallies->over, over);
    tallies->worst_over = fmax(tallies->worst_over, over);
    for (int w = 0; w < evaluator->experiment->window_count; w++)
        tally_add(&tallies->over_window[w], allowance_share_over(&evaluator->window_allowances[w]));
    if (controller == TRAINED_POLICY)
        tally_add(&tallies->overridden,
                  (double)steerer->overridden / (double)steerer->setting_stats.turns);
    tallies->dead_seeds += is_steered(controller) && steerer->diagnosis.state == LEVER_DEAD;
}

/* Gives the tokens of the experiment's duration, at the rate of the whole steps that cover it. */
static bool run_once(struct evaluator *evaluator, enum controller controller, uint64_t seed,
                     struct tallies *tallies, double *tokens, struct error *error)
{
    const struct experiment *experiment = evaluator->experiment;
    const struct grpo_run *run = &evaluator->job.run;
    enum lever_kind lever = controller == HARDWARE_CAP ? LEVER_POWER_LIMIT : experiment->lever;
    double setting = start_run(evaluator, controller, seed, error), made = 0;

    if (isnan(setting))
        return false;
    if (!isnan(tallies->setting))
        setting = tallies->setting;
    while (run->now_s < experiment->duration_s) {
        struct turn turn = simulated_job_step(&evaluator->job, lever, setting);
        made += turn.tokens;
        judge_turn(evaluator, &turn, tallies);
        if (is_steered(controller) && !steerer_report(&evaluator->steerer, &turn, NAN, error))
            return false;
        if (is_steered(controller))
            setting = steerer_setting(&evaluator->steerer);
        else if (controller == THRESHOLD_RULE)
            setting = follow_rule(evaluator, &turn);
    }
    tally_run(evaluator, controller, made, tallies);
    *tokens = made * experiment->duration_s / run->now_s;
    tally_add(&tallies->tokens, *tokens);
    return true;
}

/* With hindsight: the fastest within the allowance, or else the one least over budget. */
static bool find_best_static(struct evaluator *evaluator, double *best, struct error *error)
{
    double allowed = evaluator->experiment->terms.violations, least_over = INFINITY,
           most_tokens = 0;

    for (int i = 0; i < evaluator->choices.count; i++) {
        struct tallies tallies = {.setting = evaluator->choices.values[i]};
        double tokens;
        for (int seed = 1; seed <= evaluator->experiment->seeds; seed++)
            if (!run_once(evaluator, BEST_STATIC, seed, &tallies, &tokens, error))
                return false;

        double over = greater(tallies.over.mean, allowed);
        if (over < least_over || (over == least_over && tallies.tokens.mean > most_tokens)) {
            least_over = over;
            most_tokens = tallies.tokens.mean;
            *best = tallies.setting;
        }
    }
    return true;
}

static bool run_seed(struct evaluator *evaluator, int seed, struct tallies *results,
                     struct error *error)
{
    double tokens[CONTROLLERS];

    for (enum controller kind = 0; kind < CONTROLLERS; kind++)
        if (!run_once(evaluator, kind, seed, &results[kind], &tokens[kind], error))
            return false;
    for (enum controller kind = 0; kind < CONTROLLERS; kind++) {
        tally_add(&results[kind].gain_on_safe, tokens[kind] / tokens[SAFE_STATIC] - 1);
        tally_add(&results[kind].gain_on_uncontrolled, tokens[kind] / tokens[UNCONTROLLED] - 1);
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
    struct evaluator *evaluator = NEW(&arena, struct evaluator, 1);
    struct tallies *results = evaluation->results;
    double share_w = CAP_SHARE * experiment->terms.budget_w / experiment->job->gpus;

    if (!evaluator)
        return fail_memory(error);
    evaluator->experiment = experiment;
    evaluator->policy = experiment->policy;
    list_choices(evaluator);
    if (!terms_check(experiment->terms, error) ||
        !(evaluator->policy
              ? check_settings(&evaluator->policy->choices, &evaluator->choices, error)
              : train(evaluator, error)))
        return false;

    *evaluation = (struct evaluation){.experiment = *experiment, .swept = sweep_lever(experiment)};
    for (enum controller kind = 0; kind < CONTROLLERS; kind++)
        results[kind].setting = NAN;
    results[UNCONTROLLED].setting = evaluator->choices.values[evaluator->own];
    results[SAFE_STATIC].setting = results[UNCONTROLLED].setting / 2;
    results[HARDWARE_CAP].setting = floor(clamp(share_w, GRPO_LEAST_LIMIT_W, GRPO_MOST_LIMIT_W));
    if (!find_best_static(evaluator, &results[BEST_STATIC].setting, error))
        return false;
    for (int seed = 1; seed <= experiment->seeds; seed++)
        if (!run_seed(evaluator, seed, results, error))
            return false;
    return true;
}

#define JOULES_IN_MWH 3.6e9

static const struct {
    const char *key, *name;
} controllers[CONTROLLERS] = {
    [UNCONTROLLED] = {"uncontrolled", "Uncontrolled"},
    [SAFE_STATIC] = {"safe_static", "Safe static"},
    [BEST_STATIC] = {"best_static", "Best static"},
    [THRESHOLD_RULE] = {"threshold", "Threshold rule"},
    [HARDWARE_CAP] = {"hardware_cap", "Hardware cap"},
    [TRAINED_POLICY] = {"ppo", "PPO"},
    [DEFAULT_POLICY] = {"default", "Default policy"},
    [WITH_CLOCKS] = {"default_with_clocks", "Default with clocks"},
};

static void add_answer(struct document *document, const struct evaluation *evaluation)
{
    const struct tallies *results = evaluation->results, *steered = &results[DEFAULT_POLICY];
    json_auto_t *lever = json_of_swept_lever(evaluation->experiment.lever, &evaluation->swept);

    describe_swept_lever(document, lever);
    document_append(
        document,
        " The default policy takes violations from %.3g%% to %.3g%% with %+.1f%% tokens, and "
        "with clocks too to %.3g%% with %+.1f%%.",
        100 * results[UNCONTROLLED].over.mean, 100 * steered->over.mean,
        100 * steered->gain_on_uncontrolled.mean, 100 * results[WITH_CLOCKS].over.mean,
        100 * results[WITH_CLOCKS].gain_on_uncontrolled.mean);
    if (steered->dead_seeds)
        document_append(document, " It found that the lever has no effect in %d of the seeds.",
                        steered->dead_seeds);
    document_append(document, " The guard overrode %.0f%% of PPO's choices.",
                    100 * results[TRAINED_POLICY].overridden.mean);
}

static void add_terms(struct document *document, const struct experiment *experiment)
{
    struct terms terms = experiment->terms;

    document_paragraph(
        document,
        "Simulated: %d seed%s of %s, with 95%% intervals. The budget is %g W over %s, and "
        "%g%% of readings may exceed it.",
        experiment->seeds, plural(experiment->seeds), phrase_of_time(experiment->duration_s).text,
        terms.budget_w, phrase_of_time(greater(terms.window_s, GRPO_READING_S)).text,
        100 * terms.violations);
}

static void start_row(struct document *document, const char *column, enum controller kind,
                      const struct tallies *tallies)
{
    document_row(document);
    document_name(document, column, controllers[kind].name);
    if (!isnan(tallies->setting))
        document_append(document, " (%g%s)", tallies->setting, kind == HARDWARE_CAP ? " W" : "");
}

static void add_mean(struct document *document, const char *column, const struct tally *tally,
                     double scale, int decimals)
{
    document_value(document, column, phrase_of_estimate(estimate_mean(tally), scale, decimals));
}

static void add_tokens(struct document *document, const struct evaluation *evaluation)
{
    const char *title = "Tokens (thousands)";
    struct chart *chart = document_chart(document, .label = title, .x.title = title);

    document_table(document, 0);
    for (enum controller kind = 0; kind < CONTROLLERS; kind++) {
        const struct tallies *tallies = &evaluation->results[kind];

        chart_add_bar(chart, controllers[kind].name, tallies->tokens.mean / 1e3);
        start_row(document, "Tokens", kind, tallies);
        add_mean(document, "Thousands", &tallies->tokens, 1e-3, 1);
        add_mean(document, "On uncontrolled, %", &tallies->gain_on_uncontrolled, 100, 1);
        add_mean(document, "On safe static, %", &tallies->gain_on_safe, 100, 1);
        add_mean(document, "Millions a MWh", &tallies->tokens_per_j, JOULES_IN_MWH / 1e6, 0);
    }
}

static void add_violations(struct document *document, const struct evaluation *evaluation)
{
    const struct experiment *experiment = &evaluation->experiment;
    const char *title = "Readings over budget (%)";
    struct chart *chart = document_chart(document, .label = title, .x.title = title);

    document_table(document, 0);
    for (enum controller kind = 0; kind < CONTROLLERS; kind++) {
        const struct tallies *tallies = &evaluation->results[kind];

        chart_add_bar(chart, controllers[kind].name, 100 * tallies->over.mean);
        start_row(document, "Violations, %", kind, tallies);
        add_mean(document, "As judged", &tallies->over, 100, 3);
        document_cell(document, "Worst seed", "%.3f", 100 * tallies->worst_over);
        for (int w = 0; w < experiment->window_count; w++)
            add_mean(document,
                     phrase_format("Over %s", phrase_of_time(experiment->windows_s[w]).text).text,
                     &tallies->over_window[w], 100, 3);
    }
}

static void add_power(struct document *document, const struct evaluation *evaluation,
                      enum controller kind)
{
    const struct tallies *tallies = &evaluation->results[kind];
    long first = tallies->readings > SHOWN_READINGS ? tallies->readings - SHOWN_READINGS : 0;

    document_subsection(document, "%s: power at the end of the first seed", controllers[kind].name);

    struct chart *chart =
        document_chart(document, .label = "Power against time",
                       .x = {.title = "Time (min)", .scale = AXIS_FITTED}, .y.title = "Power (W)",
                       .y.limit_name = "Budget", .y.limit = evaluation->experiment.terms.budget_w);
    for (long i = first; i < tallies->readings; i++)
        chart_add_xy(chart, (double)i * GRPO_READING_S / 60, tallies->shown_w[i % SHOWN_READINGS]);
}

void describe_evaluations(struct document *document, const struct evaluation *evaluations,
                          int count)
{
    document->title = "Holding a power budget on a simulated GRPO job";
    for (const struct evaluation *at = evaluations; at < evaluations + count; at++) {
        document_heading(document, "The %s job, steered by %s", at->experiment.job->name,
                         lever_name(at->experiment.lever));
        add_answer(document, at);
        add_terms(document, &at->experiment);
        add_tokens(document, at);
        add_violations(document, at);
        add_power(document, at, UNCONTROLLED);
        add_power(document, at, DEFAULT_POLICY);
    }
}

static json_t *json_of_controller(const struct evaluation *evaluation, enum controller kind)
{
    const struct tallies *tallies = &evaluation->results[kind];
    json_t *windows = json_array();

    for (int w = 0; w < evaluation->experiment.window_count; w++)
        windows = json_append(windows,
                              json_pack("{sf so}", "window_s", evaluation->experiment.windows_s[w],
                                        "over_budget", json_of_tally(&tallies->over_window[w])));
    return json_pack("{ss so so so so so so sf so so si}",                                  //
                     "name", controllers[kind].key,                                         //
                     "setting", number_or_null(tallies->setting),                           //
                     "tokens", json_of_tally(&tallies->tokens),                             //
                     "gain_on_uncontrolled", json_of_tally(&tallies->gain_on_uncontrolled), //
                     "gain_on_safe_static", json_of_tally(&tallies->gain_on_safe),          //
                     "tokens_per_j", json_of_tally(&tallies->tokens_per_j),                 //
                     "over_budget", json_of_tally(&tallies->over),                          //
                     "worst_over_budget", tallies->worst_over,                              //
                     "windows", windows,                                                    //
                     "overridden_share", number_or_null(tally_mean(&tallies->overridden)),  //
                     "dead_lever_seeds", tallies->dead_seeds);
}

static json_t *json_of_evaluation(const struct evaluation *evaluation)
{
    const struct experiment *experiment = &evaluation->experiment;
    json_t *results = json_array();

    for (enum controller kind = 0; kind < CONTROLLERS; kind++)
        results = json_append(results, json_of_controller(evaluation, kind));
    return json_pack("{ss ss sf sf sf sf si so so}",                                      //
                     "job", experiment->job->name,                                        //
                     "lever", lever_name(experiment->lever),                              //
                     "budget_w", experiment->terms.budget_w,                              //
                     "violations", experiment->terms.violations,                          //
                     "window_s", experiment->terms.window_s,                              //
                     "duration_s", experiment->duration_s,                                //
                     "seeds", experiment->seeds,                                          //
                     "sweep", json_of_swept_lever(experiment->lever, &evaluation->swept), //
                     "controllers", results);
}

json_t *json_of_evaluations(const struct evaluation *evaluations, int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++)
        list = json_append(list, json_of_evaluation(&evaluations[i]));
    return json_result("simulated", "so", "experiments", list);
}
