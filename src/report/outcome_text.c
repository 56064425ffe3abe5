#include "report/outcome_report.h"

#include <math.h>

#include "base/text.h"

/* The decimals that show `value` to so many digits. */
static int decimals_for(double value, int digits)
{
    return (int)clamp(digits - 1 - floor(log10(greater(fabs(value), 1e-9))), 0, 6);
}

struct phrase phrase_of_estimate(struct estimate estimate, const char *unit)
{
    struct phrase phrase = {"unknown"};
    int decimals = isnan(estimate.value) ? 0 : decimals_for(estimate.value, 4);

    if (isnan(estimate.value))
        return phrase;
    if (isnan(estimate.margin)) {
        text_format(phrase.text, sizeof phrase.text, "%.*f%s", decimals, estimate.value, unit);
        return phrase;
    }
    decimals = min_int(decimals_for(estimate.margin, 2), decimals + 1);
    text_format(phrase.text, sizeof phrase.text, "%.*f \u00b1 %.*f%s", decimals, estimate.value,
                decimals, estimate.margin, unit);
    return phrase;
}

struct phrase phrase_of_share(struct estimate share)
{
    return phrase_of_estimate((struct estimate){100 * share.value, 100 * share.margin}, "%");
}

static void add_count(struct phrase *phrase, int count, const char *noun)
{
    if (count)
        TEXT_APPEND(phrase->text, "; %d %s%s", count, noun, count == 1 ? "" : "s");
}

struct phrase phrase_of_history(const struct history *history)
{
    struct phrase phrase;

    text_format(phrase.text, sizeof phrase.text, "planned from step %ld%s",
                history->first_planned_step,
                history->reused_profile ? ", with a stored profile" : "");
    add_count(&phrase, history->probes, "probe");
    add_count(&phrase, history->backoffs, "back-off");
    add_count(&phrase, history->recalibrations, "recalibration");
    return phrase;
}

struct sentence say_regions(const struct region_history *regions)
{
    struct sentence sentence = {""};

    if (regions->launches)
        TEXT_APPEND(sentence.text, "%d launches timed; ", regions->launches);
    if (regions->switch_s > 0)
        TEXT_APPEND(sentence.text, "a change acts in %.2g ms; ", 1e3 * regions->switch_s);
    if (*regions->obstacle || !regions->launches)
        TEXT_APPEND(sentence.text, "no regions, as %s",
                    *regions->obstacle ? regions->obstacle
                                       : "the job's kernels were not yet timed");
    else
        TEXT_APPEND(sentence.text, "regions raise the predicted saving from %.2f%% to %.2f%%",
                    100 * regions->coarse_saving, 100 * regions->saving);
    if (regions->played)
        TEXT_APPEND(sentence.text, "; %ld of %ld passes departed from them", regions->departed,
                    regions->played);
    return sentence;
}

struct phrase phrase_of_straggling(const struct straggling *straggling)
{
    struct phrase phrase;

    text_format(phrase.text, sizeof phrase.text, "%ld more step%s waited for a straggler",
                straggling->steps, straggling->steps == 1 ? "" : "s");
    if (straggling->as_found_j > 0)
        TEXT_APPEND(phrase.text, ", and saved %.4g kJ (%.1f%%) of their predicted baseline",
                    (straggling->as_found_j - straggling->used_j) / 1e3,
                    100 * (1 - straggling->used_j / straggling->as_found_j));
    return phrase;
}

struct sentence say_rationing(const struct rationing *rationing)
{
    const struct step_tally *steps = &rationing->steps;
    long count = steps->time_s.count;
    struct sentence sentence = {""};

    if (count)
        TEXT_APPEND(sentence.text,
                    "%ld more step%s ran under limits down to %d W, at %s and %s a step", count,
                    count == 1 ? "" : "s", rationing->least_w,
                    phrase_of(tally_mean(&steps->energy_j), "J").text,
                    phrase_of_time(tally_mean(&steps->time_s)).text);
    if (rationing->pauses)
        TEXT_APPEND(sentence.text, "%s%d pause%s took %s", count ? "; " : "", rationing->pauses,
                    rationing->pauses == 1 ? "" : "s", phrase_of_time(rationing->paused_s).text);
    return sentence;
}

static void print_steps(FILE *out, const char *name, const struct step_tally *steps)
{
    fprintf(out, "  %-9s %s and %s a step, over %ld steps\n", name,
            phrase_of_estimate(estimate_mean(&steps->energy_j), " J").text,
            phrase_of_estimate(estimate_mean(&steps->time_s), " s").text, steps->time_s.count);
}

static void print_savings(FILE *out, const struct outcome *outcome, const struct account *account)
{
    const struct history *history = &outcome->history;
    struct estimate saved_kj = {ledger_saved_j(&history->ledger) / 1e3, NAN};

    print_steps(out, "tuned", &account->tuned);
    fprintf(out, "  saving    %s of the energy\n", phrase_of_share(account_saving(account)).text);
    fprintf(out, "  slowdown  %s, of %g%% allowed\n",
            phrase_of_share(account_slowdown(account)).text, 100 * outcome->allowed_slowdown);
    fprintf(out, "  in all    %s saved; %s\n", phrase_of_estimate(saved_kj, " kJ").text,
            phrase_of_history(history).text);
}

static void print_offers(FILE *out, const struct outcome *outcome)
{
    if (outcome->offers[OFFERS - 1].allowed > 0)
        fprintf(out, "  Predicted, for each %d GPU-hours of this job:\n", OFFER_GPU_HOURS);
    for (const struct offer *offer = outcome->offers; offer < outcome->offers + OFFERS; offer++)
        if (offer->allowed > 0)
            fprintf(out,
                    "    --slowdown %2g%%  saves %4.1f%% (%3.0f kWh) and adds %2.0f GPU-hours\n",
                    100 * offer->allowed, 100 * offer->saving, offer_saved_kwh(outcome, offer),
                    offer->slowdown * OFFER_GPU_HOURS);
}

void text_print_outcome(FILE *out, const struct outcome *outcome)
{
    const struct history *history = &outcome->history;
    const struct account account = ledger_headline(&history->ledger);
    struct sentence rationing = say_rationing(&history->rationing);

    if (account.baseline.time_s.count == 0 && !*rationing.text)
        return;
    fprintf(out, "wattshed: %ld steps on %d x %s (%s%s; \u00b1 is a 95%% interval)\n",
            outcome->steps, outcome->gpus, *outcome->gpu_name ? outcome->gpu_name : "unknown GPU",
            outcome_basis(outcome), outcome->integrated ? ", energy integrated from power" : "");
    if (account.baseline.time_s.count)
        print_steps(out, "baseline", &account.baseline);
    if (account.tuned.time_s.count)
        print_savings(out, outcome, &account);
    if (outcome->by_region)
        fprintf(out, "  kernels   %s\n", say_regions(&history->regions).text);
    if (history->straggling.steps)
        fprintf(out, "  besides   %s\n", phrase_of_straggling(&history->straggling).text);
    if (*rationing.text)
        fprintf(out, "  site      %s\n", rationing.text);
    if (history->lost_s >= NOTABLE_LOSS_S)
        fprintf(
            out,
            "  lost      %.1f s more (predicted), in steps whose work changed without warning\n",
            history->lost_s);
    print_offers(out, outcome);
}
