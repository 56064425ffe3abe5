#include "report/outcome_report.h"

#include <math.h>

#include "base/file.h"
#include "report/page.h"
#include "report/plan_charts.h"

static void print_steps_row(FILE *out, const char *name, const struct step_tally *steps)
{
    if (steps->time_s.count)
        fprintf(out, "<tr><th>%s<td>%ld<td>%s<td>%s\n", name, steps->time_s.count,
                phrase_of_estimate(estimate_mean(&steps->energy_j), " J").text,
                phrase_of_estimate(estimate_mean(&steps->time_s), " s").text);
}

static void print_measurements(FILE *out, const struct outcome *outcome)
{
    const struct ledger *ledger = &outcome->history.ledger;
    const struct account account = ledger_headline(ledger);
    const char *basis = outcome_basis(outcome);
    struct sentence rationing = say_rationing(&outcome->history.rationing);

    if (account.tuned.time_s.count) {
        fputs("<div class='tiles'>\n", out);
        page_tile(out, "Energy saved a step", phrase_of_share(account_saving(&account)).text,
                  basis);
        page_tile(out, "Slowdown", phrase_of_share(account_slowdown(&account)).text, basis);
        page_tile(
            out, "Saved in all, after probing",
            phrase_of_estimate((struct estimate){ledger_saved_j(ledger) / 1e3, NAN}, " kJ").text,
            basis);
        fprintf(out, "</div>\n<p>Up to %g%% slowdown allowed; %s.</p>\n",
                100 * outcome->allowed_slowdown, phrase_of_history(&outcome->history).text);
    }
    if (account.baseline.time_s.count) {
        fprintf(out, "<table>\n<tr><th>Steps (%s)<th>Count<th>Energy a step<th>Time a step\n",
                basis);
        print_steps_row(out, "Baseline", &account.baseline);
        print_steps_row(out, "Tuned", &account.tuned);
        fprintf(out,
                "</table>\n<p>\u00b1 is a 95%% confidence interval. Tuned steps are all those from "
                "the first plan on, baseline checks included.%s</p>\n",
                outcome->integrated ? " Energy is integrated from power readings." : "");
    }
    if (outcome->by_region) {
        fputs("<p>Kernels (experimental): ", out);
        page_text(out, say_regions(&outcome->history.regions).text);
        fputs(".</p>\n", out);
    }
    if (outcome->history.straggling.steps)
        fprintf(out, "<p>%s.</p>\n", phrase_of_straggling(&outcome->history.straggling).text);
    if (*rationing.text)
        fprintf(out, "<p>In its site, %s (%s).</p>\n", rationing.text, basis);
    if (outcome->history.lost_s >= NOTABLE_LOSS_S)
        fprintf(out,
                "<p>Steps whose work changed without warning lost %.1f s more (predicted).</p>\n",
                outcome->history.lost_s);
}

static void print_offers(FILE *out, const struct outcome *outcome)
{
    if (outcome->offers[OFFERS - 1].allowed == 0)
        return;
    fprintf(out,
            "<h2>With more time</h2>\n<p>Predicted, for each %d GPU-hours of this job.</p>\n"
            "<table>\n<tr><th>Option<th>Saving<th>Energy saved<th>Extra GPU-hours\n",
            OFFER_GPU_HOURS);
    for (const struct offer *offer = outcome->offers; offer < outcome->offers + OFFERS; offer++)
        if (offer->allowed > 0)
            fprintf(out, "<tr><th><code>--slowdown %g%%</code><td>%.1f%%<td>%.0f kWh<td>%.0f\n",
                    100 * offer->allowed, 100 * offer->saving, offer_saved_kwh(outcome, offer),
                    offer->slowdown * OFFER_GPU_HOURS);
    fputs("</table>\n", out);
}

bool html_write_outcome(const char *path, const struct outcome *outcome, char *const *command,
                        const struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct drawing drawing;
    struct draft page;

    if (outcome->plan && !drawing_prepare(outcome->pipeline, outcome->plan, (struct curve){0},
                                          &scratch, &drawing, error))
        return false;
    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, "Wattshed run");
    page_words(page.file, command);
    fprintf(page.file, "<p>%ld steps on %d \u00d7 ", outcome->steps, outcome->gpus);
    page_text(page.file, *outcome->gpu_name ? outcome->gpu_name : "GPU");
    fputs("</p>\n", page.file);
    if (outcome->obstacle)
        page_notice(page.file, outcome->obstacle);
    page_warnings(page.file, warnings);
    print_measurements(page.file, outcome);
    print_offers(page.file, outcome);
    if (outcome->plan)
        page_drawing(page.file, &drawing);
    return draft_commit(&page, error);
}
