#include "report/saving_report.h"

#include <ctype.h>

#include "base/text.h"
#include "report/balance_report.h"
#include "report/cost_report.h"
#include "report/plan_report.h"
#include "report/result_fields.h"

#define NOTABLE_LOSS_S 0.05

/* No step can check these predictions, so their intervals are assumed, as shares of them. */
#define BASELINE_ERROR 0.02
#define LOSS_ERROR 0.5

enum { GPU_HOURS = 1000 }; /* of the job as it was found, for which predictions are given */

/* The decimals that show `value` to so many digits. */
static int decimals_for(double value, int digits)
{
    return (int)clamp(digits - 1 - floor(log10(greater(fabs(value), 1e-9))), 0, 6);
}

/* "7339 ± 12 J", to as many digits as mean something. */
static struct phrase phrase_with_unit(struct estimate estimate, double scale, const char *unit)
{
    if (isnan(estimate.value))
        return (struct phrase){"unknown"};

    int decimals = decimals_for(scale * estimate.value, 4);
    if (!isnan(estimate.margin))
        decimals = min_int(decimals_for(scale * estimate.margin, 2), decimals + 1);
    return phrase_format("%s%s", phrase_of_estimate(estimate, scale, decimals).text, unit);
}

struct phrase phrase_of_claim(struct estimate estimate, double scale, const char *unit)
{
    struct phrase phrase = phrase_with_unit(estimate, scale, unit);

    if (!isnan(estimate.value) && isnan(estimate.margin))
        TEXT_APPEND(phrase.text, " (with no interval)");
    return phrase;
}

/* A total of joules in Wh, kWh or MWh. */
static struct phrase phrase_of_total(struct estimate energy_j)
{
    static const char *const units[] = {" Wh", " kWh", " MWh"};
    double scale = 1 / JOULES_IN_WH;
    int unit = 0;

    for (; fabs(scale * energy_j.value) >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        scale /= 1000;
    return phrase_of_claim(energy_j, scale, units[unit]);
}

static struct phrase phrase_of_step_energy(const json_t *steps)
{
    struct estimate energy_j = estimate_at(steps, "energy_j");

    return energy_j.value < 1e4 ? phrase_with_unit(energy_j, 1, " J")
                                : phrase_with_unit(energy_j, 1e-3, " kJ");
}

static struct estimate size_of(struct estimate estimate)
{
    return (struct estimate){fabs(estimate.value), estimate.margin};
}

static struct phrase phrase_of_share(struct estimate share)
{
    return phrase_of_claim(share, 100, "%");
}

static double steps_at(const json_t *object, const char *key)
{
    return count_at(json_object_get(object, key), "steps");
}

static void add_steps(struct document *document, const json_t *summary, const char *key)
{
    const json_t *steps = json_object_get(summary, key);

    document_fact(
        document, key, "%s and %s a step, over %.0f steps", phrase_of_step_energy(steps).text,
        phrase_with_unit(estimate_at(steps, "time_s"), 1, " s").text, count_at(steps, "steps"));
}

static void append_count(struct document *document, double count, const char *noun)
{
    if (count > 0)
        document_append(document, "; %.0f %s%s", count, noun, plural(count));
}

/* How the plan was learnt, and what the guard did. */
static void append_tuning(struct document *document, const json_t *tuning)
{
    document_append(document, "; planned from step %.0f%s", count_at(tuning, "first_planned_step"),
                    is_true_at(tuning, "reused_profile") ? ", with a stored profile" : "");
    append_count(document, count_at(tuning, "probes"), "probe");
    append_count(document, count_at(tuning, "backoffs"), "back-off");
    append_count(document, count_at(tuning, "recalibrations"), "recalibration");
}

/* A page is headed only by what the interval supports. */
void describe_saving_figures(struct document *document, const json_t *summary)
{
    const char *basis = text_at(summary, "basis");
    struct estimate saving = estimate_at(summary, "saving"), saved_j = saved_j_of(summary);
    struct estimate slowdown = estimate_at(summary, "slowdown");

    if (steps_at(summary, "tuned") == 0)
        return;
    if (estimate_is_clear(saving))
        document_figure(document, saving.value > 0 ? "Energy saved a step" : "Energy added a step",
                        phrase_of_share(size_of(saving)), basis);
    if (estimate_is_clear(slowdown))
        document_figure(document, "Slowdown", phrase_of_share(slowdown), basis);
    if (estimate_is_clear(saved_j))
        document_figure(document, saved_j.value > 0 ? "Saved in all" : "Added in all",
                        phrase_of_total(size_of(saved_j)), basis);
    if (!estimate_is_clear(saved_j))
        return;
    document_group(document, BLOCK_FACTS, 0)->only = PAGE;
    describe_worth(document, summary);
}

static void add_total(struct document *document, const json_t *summary)
{
    struct estimate saved_j = saved_j_of(summary);
    struct phrase saved = phrase_of_total(saved_j);

    if (estimate_is_clear(saved_j) && saved_j.value < 0)
        document_fact(document, "in all", "%s more used", phrase_of_total(size_of(saved_j)).text);
    else if (estimate_is_clear(saved_j))
        document_fact(document, "in all", "%s saved", saved.text);
    else
        document_fact(document, "in all", "no clear saving, at %s", saved.text);
    append_tuning(document, json_object_get(summary, "tuning"));
    describe_worth(document, summary);
}

static void add_comparison(struct document *document, const json_t *summary)
{
    if (steps_at(summary, "baseline") > 0)
        add_steps(document, summary, "baseline");
    add_steps(document, summary, "tuned");
    document_fact(document, "saving", "%s of the energy",
                  phrase_of_share(estimate_at(summary, "saving")).text);
    document_fact(document, "slowdown", "%s, of %g%% allowed",
                  phrase_of_share(estimate_at(summary, "slowdown")).text,
                  100 * number_at(summary, "allowed_slowdown"));
    add_total(document, summary);
}

static struct sentence sentence_of_kernel_tuning(const json_t *kernels)
{
    const char *stop_reason = text_at(kernels, "obstacle");
    double launches = count_at(kernels, "launches");
    struct sentence sentence = {""};

    if (launches > 0)
        TEXT_APPEND(sentence.text, "%.0f launches timed; ", launches);
    if (number_at(kernels, "switch_time_s") > 0)
        TEXT_APPEND(sentence.text, "a change acts in %.2g ms; ",
                    1e3 * number_at(kernels, "switch_time_s"));
    if (*stop_reason || launches == 0)
        TEXT_APPEND(sentence.text, "no regions, as %s",
                    *stop_reason ? stop_reason : "the job's kernels were not yet timed");
    else
        TEXT_APPEND(sentence.text, "regions raise the predicted saving from %.2f%% to %.2f%%",
                    100 * count_at(kernels, "predicted_saving_by_pass"),
                    100 * count_at(kernels, "predicted_saving"));
    if (count_at(kernels, "passes") > 0)
        TEXT_APPEND(sentence.text, "; %.0f of %.0f passes departed from them",
                    count_at(kernels, "departures"), count_at(kernels, "passes"));
    return sentence;
}

static void add_straggling(struct document *document, const json_t *straggling)
{
    double steps = count_at(straggling, "steps"), used_j = number_at(straggling, "energy_j");
    double baseline_j = number_at(straggling, "predicted_baseline_j");
    struct estimate saved_j = {baseline_j - used_j, number_at(straggling, "predicted_margin_j")};

    if (steps == 0)
        return;
    document_fact(document, "besides", "%.0f more step%s waited for a straggler", steps,
                  plural(steps));
    if (baseline_j > 0)
        document_append(document, ", and saved %s, or %s, of their predicted baseline",
                        phrase_of_total(saved_j).text,
                        phrase_with_unit(saved_j, 100 / baseline_j, "%").text);
}

static bool site_held_back(const json_t *site)
{
    return steps_at(site, "rationed") > 0 || count_at(site, "pauses") > 0;
}

static void add_site_limits(struct document *document, const char *name, const json_t *site)
{
    const json_t *limited = json_object_get(site, "rationed");
    double steps = count_at(limited, "steps"), pauses = count_at(site, "pauses");

    document_fact(document, name, "%s", "");
    if (steps > 0)
        document_append(document,
                        "%.0f more step%s ran under limits down to %.0f W, at %s and %s a step",
                        steps, plural(steps), count_at(site, "least_limit_w"),
                        phrase_of_step_energy(limited).text,
                        phrase_with_unit(estimate_at(limited, "time_s"), 1, " s").text);
    if (pauses > 0)
        document_append(document, "%s%.0f pause%s took %s", steps > 0 ? "; " : "", pauses,
                        plural(pauses), phrase_of_time(number_at(site, "paused_s")).text);
}

/* What a larger --slowdown would do. In a terminal each is a sentence, and on a page a row. */
static void add_alternative(struct document *document, const json_t *alternative, double gpu_w,
                            enum medium medium)
{
    double allowed = 100 * number_at(alternative, "allowed_slowdown");
    double saving = number_at(alternative, "saving"), saved_kwh = saving * gpu_w * GPU_HOURS / 1e3;
    double added_hours = number_at(alternative, "slowdown") * GPU_HOURS;

    if (medium == TERMINAL) {
        document_detail(document,
                        "--slowdown %2g%%  saves %4.1f%% (%3.0f kWh) and adds %2.0f GPU-hours",
                        allowed, 100 * saving, saved_kwh, added_hours);
        return;
    }
    document_row(document);
    document_words(document, "Option", "--slowdown %g%%", allowed);
    document_cell(document, "Saving", "%.1f%%", 100 * saving);
    document_cell(document, "Energy saved", "%.0f kWh", saved_kwh);
    document_cell(document, "Extra GPU-hours", "%.0f", added_hours);
}

static void add_predictions(struct document *document, const json_t *summary)
{
    const json_t *alternatives = json_object_get(json_object_get(summary, "predicted"), "offers");
    const json_t *baseline = json_object_get(summary, "baseline");
    double gpu_w = estimate_at(baseline, "energy_j").value / estimate_at(baseline, "time_s").value /
                   number_at(summary, "gpus");
    struct phrase caption =
        phrase_format("Predicted, for each %d GPU-hours of this job:", GPU_HOURS);

    if (json_array_size(alternatives) == 0)
        return;
    document_list(document, 0)->only = TERMINAL;
    document_item(document, "%s", caption.text);
    for (size_t i = 0; i < json_array_size(alternatives); i++)
        add_alternative(document, json_array_get(alternatives, i), gpu_w, TERMINAL);
    document_section(document, "What more time would save");
    document_caption(document, "%s", caption.text);
    document_table(document, 0)->only = PAGE;
    for (size_t i = 0; i < json_array_size(alternatives); i++)
        add_alternative(document, json_array_get(alternatives, i), gpu_w, PAGE);
}

static struct estimate lost_s_of(const json_t *summary)
{
    const json_t *tuning = json_object_get(summary, "tuning");

    return (struct estimate){number_at(tuning, "predicted_lost_s"),
                             number_at(tuning, "predicted_lost_margin_s")};
}

/* For a page, whose reader may not know what a baseline is. */
static void add_answer(struct document *document, const json_t *summary)
{
    struct estimate saving = estimate_at(summary, "saving");

    document_answer(document, "Tuning the GPUs' clocks ")->only = PAGE;
    if (estimate_is_clear(saving))
        document_append(document, "%s each step's energy by %s",
                        saving.value > 0 ? "cut" : "raised", phrase_of_share(size_of(saving)).text);
    else
        document_append(document, "gave no clear saving, at %s", phrase_of_share(saving).text);
    document_append(document,
                    ". The slowdown was %s, of %g%% allowed. Each \u00b1 is a 95%% interval.",
                    phrase_of_share(estimate_at(summary, "slowdown")).text,
                    100 * number_at(summary, "allowed_slowdown"));
    if (lost_s_of(summary).value >= NOTABLE_LOSS_S)
        document_append(document,
                        " Steps whose work changed without warning lost %s more (predicted).",
                        phrase_of_claim(lost_s_of(summary), 1, " s").text);
    if (site_held_back(json_object_get(summary, "site")))
        document_append(document,
                        " This leaves out the time for which a power limit held the job back.");
}

static void add_account(struct document *document, const json_t *summary)
{
    const json_t *site = json_object_get(summary, "site");
    const json_t *kernels = json_object_get(summary, "kernel_tuning");
    const char *gpu = text_at(summary, "gpu_model");
    struct estimate lost_s = lost_s_of(summary);

    document_section(document, "The steps that were measured");

    struct block *answer = document_answer(
        document, "%.0f steps on %.0f x %s (%s%s; \u00b1 is a 95%% interval)",
        count_at(summary, "steps"), count_at(summary, "gpus"), *gpu ? gpu : "unknown GPU",
        text_at(summary, "basis"),
        text_at_is(summary, "energy_source", "integrated") ? ", energy integrated from power" : "");
    answer->prefix = "wattshed: "; /* since it follows the job's own output */
    if (steps_at(summary, "tuned") > 0)
        add_comparison(document, summary);
    else if (steps_at(summary, "baseline") > 0)
        add_steps(document, summary, "baseline");
    if (json_is_object(kernels))
        document_fact(document, "kernels", "%s", sentence_of_kernel_tuning(kernels).text);
    if (steps_at(summary, "balancing") > 0)
        document_fact(document, "ranks",
                      "lighter ones were slowed in %.0f step%s, to arrive with the heaviest",
                      steps_at(summary, "balancing"), plural(steps_at(summary, "balancing")));
    add_straggling(document, json_object_get(summary, "straggling"));
    if (site_held_back(site))
        add_site_limits(document,
                        json_object_get(summary, "budget") || json_object_get(summary, "ramp")
                            ? "limits"
                            : "site",
                        site);
    if (lost_s.value >= NOTABLE_LOSS_S)
        document_fact(document, "lost",
                      "%s more (predicted), in steps whose work changed without warning",
                      phrase_of_claim(lost_s, 1, " s").text);
    if (steps_at(summary, "tuned") > 0)
        document_caption(
            document,
            "Tuned steps are all those from the first plan on, baseline checks included.");
    add_predictions(document, summary);
}

void describe_saving(struct document *document, const json_t *summary)
{
    if (!json_object_get(summary, "baseline"))
        return;

    bool has_steps =
        steps_at(summary, "baseline") > 0 || site_held_back(json_object_get(summary, "site"));
    const char *obstacle = text_at(summary, "obstacle");

    if (steps_at(summary, "tuned") > 0)
        add_answer(document, summary);
    else if (!*obstacle)
        obstacle = "no step ran at tuned clocks, so no saving was measured";
    if (*obstacle)
        document_notice(document, "%c%s.", toupper((unsigned char)*obstacle), obstacle + 1)->only =
            PAGE;
    document->placement = has_steps ? FOLDED : FOLDED_PAGE_ONLY;
    add_account(document, summary);
    document->placement = IN_FRONT;
}

static void withdraw_margin(json_t *summary, const char *part, const char *key)
{
    json_t *object = json_object_get(summary, part);

    json_object_update_existing_new(key ? json_object_get(object, key) : object,
                                    json_pack("{sn sn}", "margin", "predicted_margin_j"));
}

void saving_withdraw_margins(json_t *summary)
{
    json_object_update_existing_new(summary, json_pack("{sn}", "saved_margin_j"));
    withdraw_margin(summary, "saving", NULL);
    withdraw_margin(summary, "straggling", NULL);
    withdraw_margin(summary, "baseline", "energy_j");
    withdraw_margin(summary, "tuned", "energy_j");
    withdraw_margin(json_object_get(summary, "site"), "rationed", "energy_j");
}

static json_t *json_of_steps(const struct step_tally *steps)
{
    return json_pack("{sI so so}", "steps", (json_int_t)steps->time_s.count, "time_s",
                     json_of_tally(&steps->time_s), "energy_j", json_of_tally(&steps->energy_j));
}

static json_t *json_of_history(const struct history *history)
{
    return json_pack("{so sb si si sf sf si}",                                         //
                     "first_planned_step", count_or_null(history->first_planned_step), //
                     "reused_profile", history->reused_profile,                        //
                     "probes", history->probes,                                        //
                     "backoffs", history->backoffs,                                    //
                     "predicted_lost_s", history->lost_s,                              //
                     "predicted_lost_margin_s", LOSS_ERROR * history->lost_s,          //
                     "recalibrations", history->recalibrations);
}

static json_t *json_of_straggling(const struct straggling *straggling)
{
    return json_pack("{sI sf sf sf}", "steps", (json_int_t)straggling->steps, "energy_j",
                     straggling->used_j, "predicted_baseline_j", straggling->as_found_j,
                     "predicted_margin_j", BASELINE_ERROR * straggling->as_found_j);
}

static json_t *json_of_cap_history(const struct cap_history *caps)
{
    return json_pack("{so so si sf}", "rationed", json_of_steps(&caps->steps), "least_limit_w",
                     count_or_null(caps->least_w), "pauses", caps->pauses, "paused_s",
                     caps->paused_s);
}

static json_t *json_of_alternatives(const struct alternative alternatives[static ALTERNATIVES])
{
    json_t *list = json_array();

    for (const struct alternative *alternative = alternatives;
         list && alternative < alternatives + ALTERNATIVES; alternative++)
        if (alternative->allowed > 0)
            list = json_append(list, json_pack("{sf sf sf}", "allowed_slowdown",
                                               alternative->allowed, "saving", alternative->saving,
                                               "slowdown", alternative->slowdown));
    return list;
}

static json_t *json_of_regions(const struct region_history *regions)
{
    bool predicted = regions->saving != 0;

    return json_pack("{si so so so si sI sI ss?}",  //
                     "launches", regions->launches, //
                     "switch_time_s",
                     positive_or_null(regions->switch_s),                                   //
                     "predicted_saving", number_or_null(predicted ? regions->saving : NAN), //
                     "predicted_saving_by_pass",
                     number_or_null(predicted ? regions->coarse_saving : NAN), //
                     "changes", regions->changes,                              //
                     "passes", (json_int_t)regions->scheduled,                 //
                     "departures", (json_int_t)regions->mismatched,            //
                     "obstacle", *regions->stop_reason ? regions->stop_reason : NULL);
}

struct sentence sentence_of_regions(const struct region_history *regions)
{
    json_auto_t *kernels = json_of_regions(regions);

    return sentence_of_kernel_tuning(kernels);
}

json_t *json_of_outcome(const struct outcome *outcome)
{
    const struct ledger *ledger = &outcome->history.ledger;
    const struct account account = ledger_headline(ledger);
    json_t *predicted = json_null();
    json_t *regions = outcome->by_region ? json_of_regions(&outcome->history.regions) : NULL;

    if (outcome->plan)
        predicted = json_pack("{so so so}", "baseline", json_of_cost(outcome->plan->baseline),
                              "plan", json_of_cost(outcome->plan->cost), "offers",
                              json_of_alternatives(outcome->alternatives));
    return json_result(basis_name(outcome->simulated),
                       "ss si ss sI sf so so so so so so so so so so so* so ss?",       //
                       "gpu_model", outcome->gpu_name,                                  //
                       "gpus", outcome->gpus,                                           //
                       "energy_source", outcome->integrated ? "integrated" : "counter", //
                       "steps", (json_int_t)outcome->steps,                             //
                       "allowed_slowdown", outcome->allowed_slowdown,                   //
                       "baseline", json_of_steps(&account.baseline),                    //
                       "tuned", json_of_steps(&account.tuned),                          //
                       "saving", json_of_estimate(account_saving(&account)),            //
                       "slowdown", json_of_estimate(account_slowdown(&account)),        //
                       "saved_j", number_or_null(ledger_saved_j(ledger)),               //
                       "saved_margin_j", number_or_null(ledger_saved_margin_j(ledger)), //
                       "tuning", json_of_history(&outcome->history),                    //
                       "balancing", json_of_balancing(&outcome->history.balance),       //
                       "straggling", json_of_straggling(&outcome->history.straggling),  //
                       "site", json_of_cap_history(&outcome->history.cap_history),      //
                       "kernel_tuning", regions,                                        //
                       "predicted", predicted,                                          //
                       "obstacle", outcome->stop_reason);
}
