#include "report/summary.h"

#include "analysis/runs/interruptions.h"
#include "analysis/runs/run_files.h"
#include "analysis/runs/run_options_file.h"
#include "base/json.h"
#include "base/secrets.h"
#include "report/balance_report.h"
#include "report/budget_report.h"
#include "report/cost_report.h"
#include "report/footprint_report.h"
#include "report/forecast_report.h"
#include "report/job_report.h"
#include "report/plan_report.h"
#include "report/power_charts.h"
#include "report/power_report.h"
#include "report/ramp_report.h"
#include "report/result_fields.h"
#include "report/saving_report.h"
#include "report/setup_findings.h"
#include "report/sweep_report.h"

/* The recorded GPUs' part of a budget that was held and never changed; or NAN. */
static double held_budget_w(const json_t *result)
{
    const json_t *budget = json_object_get(result, "budget");

    if (is_true_at(budget, "changed"))
        return NAN;
    return number_at(budget, "node_share") * number_at(budget, "budget_w");
}

/* A log without a job is read for its power alone. */
static bool is_plain_log(const struct summary *summary)
{
    return !summary->job.event_totals && !run_has_result(summary->json);
}

static void add_origin(struct document *document, const struct summary *summary)
{
    document->title = is_plain_log(summary) ? "GPU power" : "Energy report";
    if (summary->job.event_totals)
        describe_job_origin(document, &summary->job, text_at(summary->run, "host"),
                            summary->power_stats.start_s);
    if (run_is_simulated(summary->json))
        document_notice(document,
                        "These GPUs were simulated, so no figure here is from real hardware.")
            ->only = PAGE;
}

/* What `run` or a sweep did to the job, and what the job used. */
static void add_answers(struct document *document, const struct summary *summary,
                        const struct power_stats *stats)
{
    const json_t *dry_run = json_object_get(summary->json, "dry_run");
    double requests = count_at(dry_run, "requests");

    if (dry_run)
        document_answer(document,
                        "This was a dry run, so no GPU was changed and nothing was saved. It would "
                        "have made %.0f request%s, listed in " REQUESTS_FILE ".",
                        requests, plural(requests));
    describe_budget(document, summary->json);
    describe_ramp(document, summary->json);
    describe_sweep(document, summary->json);
    if (!dry_run)
        describe_saving(document, summary->json);
    if (!summary->has_power)
        return;
    describe_power_summary(document, stats);
    document->placement = FOLDED;
    describe_power_facts(document, stats);
    document->placement = IN_FRONT;
}

/* Only a page has these. */
static void add_figures(struct document *document, const struct summary *summary,
                        const struct power_stats *stats)
{
    const struct job_figures *job = &summary->job;

    if (summary->has_power) {
        describe_power_figures(document, stats, summary->asks_peaks);
        describe_footprint_figure(document, &summary->footprint, phrase_of_basis(stats).text);
    }
    if (job->event_totals) {
        describe_job_figure(document, job, phrase_of_basis(stats).text);
        describe_forecast_figure(document, job->event_totals);
    }
    if (!json_object_get(summary->json, "dry_run"))
        describe_saving_figures(document, summary->json);
}

static void add_advice(struct document *document, const struct summary *summary, const char *basis)
{
    describe_findings(document, &summary->findings, &summary->parts, basis);
    if (summary->job.event_totals)
        describe_forecast(document, &summary->job);
    describe_tradeoffs(document, &summary->tradeoffs, &summary->footprint.host);
}

/* The division of the energy has evaluations and checkpoints already. */
static bool has_own_phases(const struct recording *recording)
{
    for (int i = 1; i < recording->phases.count; i++)
        if (use_of_phase(recording->phases.items[i]) < EVALUATES)
            return true;
    return false;
}

/* Each is in front only if it was asked about. A budget that `run` holds asks only for peaks. */
static void add_power_details(struct document *document, const struct summary *summary,
                              const struct power_stats *stats)
{
    bool is_log = is_plain_log(summary), held = json_object_get(summary->json, "budget");

    document->placement = summary->asks_peaks ? IN_FRONT : FOLDED_PAGE_ONLY;
    describe_peaks(document, stats);
    document->placement = summary->asks_peaks && !held ? IN_FRONT : FOLDED_PAGE_ONLY;
    describe_swings(document, stats);
    document->placement = is_log                                ? IN_FRONT
                          : has_own_phases(&summary->recording) ? FOLDED
                                                                : FOLDED_PAGE_ONLY;
    describe_phases(document, stats);
    document->placement = is_log ? FOLDED : FOLDED_PAGE_ONLY;
    describe_gpus(document, stats);
    document->placement = IN_FRONT;
}

static bool add_folded_charts(struct document *document, const struct summary *summary,
                              struct error *error)
{
    const json_t *balancing = json_object_get(summary->json, "balancing");

    document->placement = FOLDED_PAGE_ONLY;
    describe_energy_parts(document, &summary->parts);
    describe_balancing(document, balancing);

    bool charted =
        !summary->plan || json_is_object(balancing) ||
        describe_plan_charts(document, summary->pipeline, summary->plan, (struct curve){0}, error);
    document->placement = IN_FRONT;
    return charted;
}

bool describe_summary(struct document *document, const struct summary *summary, struct error *error)
{
    struct power_stats stats = summary->power_stats;
    const struct phrase basis = phrase_of_basis(&stats);

    /* The budget's own section judges it. */
    if (stats.options.budget_w == held_budget_w(summary->json))
        for (int i = 0; i < stats.options.window_count; i++)
            stats.windows[i].over_budget = NAN;

    add_origin(document, summary);
    add_answers(document, summary, &stats);
    add_figures(document, summary, &stats);
    if (summary->has_power)
        describe_power_over_time(document, &stats, &summary->recording, summary->job.event_totals);
    add_advice(document, summary, basis.text);
    if (summary->job.event_totals)
        describe_job(document, &summary->job, basis.text);
    if (summary->has_power && (summary->job.event_totals || stats.options.pue >= 1))
        describe_footprint(document, &summary->footprint, &stats);

    bool charted = add_folded_charts(document, summary, error);
    if (summary->has_power)
        add_power_details(document, summary, &stats);
    return charted;
}

static bool make_json(struct summary *summary, struct error *error)
{
    summary->has_power = true;
    summary->json = json_of_power_stats(&summary->power_stats);
    return (summary->json &&
            (!summary->job.event_totals ||
             json_object_set_new(summary->json, "job", json_of_job(&summary->job)) == 0)) ||
           fail_memory(error);
}

static bool add_footprint(struct summary *summary, struct error *error)
{
    const struct power_stats *stats = &summary->power_stats;

    if (!summary->has_power)
        return true;
    summary->footprint =
        footprint_find(stats, host_energy_find(summary->job.event_totals, stats->options.tariff));
    summary->tradeoffs = tradeoffs_of_summary(summary->json, summary->job.event_totals);
    return json_object_set_new(summary->json, "machine",
                               json_of_footprint(&summary->footprint, &summary->tradeoffs)) == 0 ||
           fail_memory(error);
}

static void default_windows(struct power_stats_options *options)
{
    static const double windows_s[] = {0.5, 30, 300};

    if (options->window_count)
        return;
    options->window_count = COUNT_OF(windows_s);
    memcpy(options->windows_s, windows_s, sizeof windows_s);
}

bool summary_of_recording(struct summary *summary, struct power_stats_options options,
                          struct warnings *warnings, struct error *error)
{
    summary->asks_peaks = true;
    default_windows(&options);
    return power_stats_make(&summary->recording, &options, &summary->arena, &summary->power_stats,
                            warnings, error) &&
           make_json(summary, error) && add_footprint(summary, error);
}

static bool read_power(struct summary *summary, const char *folder,
                       struct power_stats_options options, struct warnings *warnings,
                       struct error *error)
{
    if (!*folder)
        return fail(error, "there is no run folder");
    if (!run_read_power(folder, &summary->recording, warnings, error))
        return false;
    if (!folder_has(folder, EVENTS_FILE))
        return summary_of_recording(summary, options, warnings, error);
    summary->asks_peaks = options.window_count > 0 || !isnan(options.budget_w);
    default_windows(&options);
    return run_read_job(folder, &summary->recording, &options, &summary->arena,
                        &summary->power_stats, &summary->job, warnings, error) &&
           make_json(summary, error);
}

/* `gpus` becomes the job's. Energy counts as integrated if either the steps' or the total is. */
static void add_result(json_t *json, json_t *result, struct tariff tariff)
{
    static const char *const keys[] = {
        "gpu_model",  "steps",    "allowed_slowdown", "baseline",       "tuned",
        "saving",     "slowdown", "saved_j",          "saved_margin_j", "tuning",
        "straggling", "site",     "kernel_tuning",    "predicted",      "obstacle",
        "budget",     "sweep",    "dry_run",          "balancing",      "gpus",
        "ramp"};

    json_object_set_new(json, "recorded_gpus", json_integer((long)count_at(json, "gpus")));
    for (int i = 0; i < COUNT_OF(keys); i++)
        json_object_set_new(json, keys[i], json_deep_copy(json_object_get(result, keys[i])));
    if (!json_object_get(json, "job") || !text_at_is(json, "energy_source", "integrated"))
        json_object_set(json, "energy_source", json_object_get(result, "energy_source"));
    if (run_is_simulated(result))
        json_object_set(json, "basis", json_object_get(result, "basis"));
    if (number_at(json, "counter_ratio") > 0)
        saving_withdraw_margins(json);
    saving_add_worth(json, tariff);
}

/* Without its readings a run still has its result. A live one has said why it saw no steps. */
static bool leave_power_out(struct summary *summary, const json_t *result, bool is_live,
                            struct warnings *warnings, struct error *error)
{
    const json_t *baseline = json_object_get(result, "baseline");

    if (!is_live && !baseline)
        return false;
    if (!is_live || !baseline || count_at(baseline, "steps") > 0)
        warn(warnings, "the run's total energy is unknown: %s", error->text);
    summary->json =
        json_pack("{si ss}", "version", RESULT_VERSION, "basis", text_at(result, "basis"));
    return summary->json || fail_memory(error);
}

/* Older folders hold their commands' secrets, which a page must not pass on. */
static void read_description(struct summary *summary, const char *folder)
{
    struct error unused; /* since reading the power reports the same */

    run_load(folder, RUN_FILE, RUN_VERSION, &summary->run, &unused);

    const json_t *command = json_object_get(summary->run, "command");
    size_t count = json_array_size(command);
    char **words = count ? NEW(&summary->arena, char *, count + 1) : NULL;

    for (size_t i = 0; words && i < count; i++)
        words[i] = (char *)json_string_value(json_array_get(command, i));
    summary->command = words ? secrets_hide_in_command(words, &summary->arena) : NULL;
}

static bool add_findings(struct summary *summary, struct error *error)
{
    const char *basis = power_stats_basis(&summary->power_stats);
    json_t *json = summary->json;

    /* A sweep makes its job wait on purpose. */
    if (summary->has_power && summary->job.event_totals && !json_object_get(json, "sweep")) {
        if (!energy_parts_find(&summary->job, &summary->recording, &summary->parts, error))
            return false;
        find_waste(&summary->findings, &summary->job, &summary->parts,
                   count_at(json_object_get(json, "tuned"), "steps") > 0);
        find_setup(&summary->findings, &summary->job, json_object_get(summary->run, "command"));
        json_object_set_new(json_object_get(json, "job"), "energy_shares",
                            json_of_energy_parts(&summary->parts));
    }
    return json_object_set_new(json, "findings", json_of_findings(&summary->findings, basis)) ==
               0 ||
           fail_memory(error);
}

bool summary_of_folder(struct summary *summary, const char *folder,
                       struct power_stats_options options, json_t *live_result,
                       struct warnings *warnings, struct error *error)
{
    if (!live_result && !run_check_version(folder, error))
        return false;

    json_t *result = live_result ? json_incref(live_result) : run_read_result(folder, warnings);
    read_description(summary, folder);
    run_read_options(folder, &summary->arena, &options);
    if (isnan(options.budget_w))
        options.budget_w = held_budget_w(result);

    bool ok = read_power(summary, folder, options, warnings, error) ||
              leave_power_out(summary, result, live_result, warnings, error);
    if (ok && result)
        add_result(summary->json, result, options.tariff);
    if (ok)
        ramp_add_comparison(summary->json, folder, warnings);
    json_decref(result);
    return ok && add_findings(summary, error) && add_footprint(summary, error);
}

void summary_free(struct summary *summary)
{
    json_decref(summary->json);
    json_decref(summary->run);
    recording_free(&summary->recording);
    arena_free(&summary->arena);
}
