#include "report/comparison_report.h"

#include <math.h>

#include "base/file.h"
#include "report/axes.h"
#include "report/comparison_charts.h"
#include "report/comparison_words.h"
#include "report/page.h"

enum { ROWS_MAX = 200, MODELS_MAX = 30, CONTRASTS_MAX = 40 };

static const char style[] =
    "<style>.runs{overflow-x:auto;font-size:13px}.runs td{white-space:nowrap}"
    ".runs th{overflow-wrap:normal;min-width:3.6em;vertical-align:bottom}"
    ".runs th,.runs td{padding:.3rem .4rem}"
    ".runs th:first-child{min-width:0}th.name{text-align:left}.findings{font-size:13px}"
    ".findings i{display:inline-block;width:12px;height:12px;"
    "border-radius:3px;background:currentColor}</style>\n";

static void print_tiles(FILE *out, const struct comparison *comparison)
{
    const struct candidate *run = comparison->recommended->run;
    const char *basis = candidate_label(run, BASIS);
    double energy_j = million_tokens_j(run);

    fputs("<div class='tiles'>\n", out);
    page_tile(out, "Energy per 1M tokens", phrase_of(energy_j / 3600, "Wh").text, basis);
    page_tile(out, "Tokens/s per megawatt", phrase_of(megawatt_tokens_per_s(run), "").text, basis);
    if (!isnan(comparison->tariff.price))
        page_tile(out, "Cost per 1M tokens",
                  phrase_of_number(tariff_cost(comparison->tariff, energy_j)).text, basis);
    if (!isnan(comparison->tariff.carbon_g))
        page_tile(out, "CO2 per 1M tokens",
                  phrase_of(tariff_carbon_g(comparison->tariff, energy_j), "g").text, basis);
    fputs("</div>\n", out);
}

static void print_assumptions(FILE *out, const struct comparison *comparison)
{
    fprintf(out, "<p>%d run%s. Power, cost and carbon are those of the GPUs' electricity alone.",
            comparison->runs->count, comparison->runs->count == 1 ? "" : "s");
    if (!isnan(comparison->tariff.price))
        fprintf(out, " A kWh costs %g.", comparison->tariff.price);
    if (!isnan(comparison->tariff.carbon_g))
        fprintf(out, " A kWh emits %g g of CO2.", comparison->tariff.carbon_g);
    fputs("</p>\n", out);
}

static const char *class_of(enum field field)
{
    return field < NAME_FIELDS ? " class='name'" : "";
}

static void print_table(FILE *out, const struct comparison *comparison,
                        const struct standing *const *rows, int count, int most)
{
    fputs("<div class='runs'><table>\n<tr><th>", out);
    for (enum field field = 0; field < FIELDS; field++)
        if (field_heading(comparison, field))
            fprintf(out, "<th%s>%s", class_of(field), field_heading(comparison, field));
    for (int i = 0; i < min_int(count, most); i++) {
        fprintf(out, "\n<tr%s><td>%s", rows[i] == comparison->recommended ? " class='chosen'" : "",
                rows[i]->pareto ? "*" : "");
        for (enum field field = 0; field < FIELDS; field++)
            if (field_heading(comparison, field)) {
                fprintf(out, "<td%s>", class_of(field));
                page_text(out, say_field(comparison, rows[i], field).text);
            }
    }
    fputs("\n</table></div>\n", out);
    page_rest(out, count - most);
}

/* The contrasts of one factor, which stand together. */
struct section {
    const struct contrast *start;
    int count;
    const struct contrast *drawn[INKS];
    int drawn_count;
};

/* Chooses what to draw, evenly from those contrasts that are listed and have batch sizes. */
static struct section find_section(const struct pairing *pairing, enum trait_name factor)
{
    const struct contrast *drawable[CONTRASTS_MAX];
    struct section section = {0};
    int count = 0;

    for (int i = 0; i < pairing->contrast_count; i++) {
        const struct contrast *at = &pairing->contrasts[i];
        if (at->factor != factor)
            continue;
        section.start = section.start ? section.start : at;
        if (section.count++ < CONTRASTS_MAX && at->pairs->from->traits[BATCH].number > 0)
            drawable[count++] = at;
    }
    section.drawn_count = min_int(count, INKS);
    for (int i = 0; i < section.drawn_count; i++)
        section.drawn[i] = drawable[i * (count - 1) / max_int(section.drawn_count - 1, 1)];
    return section;
}

static void print_factor(FILE *out, const struct comparison *comparison,
                         const struct factor *factor)
{
    struct section section = find_section(&comparison->pairing, factor->trait);

    fprintf(out, "<h2>%s</h2>\n<p>", factor->heading);
    page_text(out, say_factor(comparison, factor->trait).text);
    fprintf(out, " A pair has %s.</p>\n", factor->rule);
    if (!section.start)
        return;
    if (section.drawn_count)
        chart_contrasts(out, section.drawn, section.drawn_count);
    fputs("<table class='findings'>\n", out);
    for (int i = 0, ink = 0; i < min_int(section.count, CONTRASTS_MAX); i++) {
        fputs("<tr><td>", out);
        if (ink < section.drawn_count && section.drawn[ink] == &section.start[i])
            fprintf(out, "<i class='s%d'></i>", ink++);
        fputs("<td class='name'>", out);
        page_text(out, say_subject(&section.start[i]).text);
        fputs("<td class='name'>", out);
        page_text(out, say_finding(&section.start[i]).text);
        fputc('\n', out);
    }
    fputs("</table>\n", out);
    page_rest(out, section.count - CONTRASTS_MAX);
}

bool html_write_comparison(const char *path, const struct comparison *comparison,
                           const struct warnings *warnings, struct error *error)
{
    struct draft page;

    if (!draft_open(&page, path, error))
        return false;
    FILE *out = page.file;
    page_open(out, "Wattshed comparison");
    fputs(style, out);
    page_answer(out, say_comparison(comparison).text);
    page_warnings(out, warnings);
    if (comparison->recommended)
        print_tiles(out, comparison);
    print_assumptions(out, comparison);

    fputs("<h2>Speed and efficiency</h2>\n<p>Up and to the right is better. Outlined runs are the "
          "Pareto set: no other run beats them on one count without losing on the other. Pale "
          "runs do not qualify.</p>\n",
          out);
    chart_runs(out, comparison);
    if (comparison->model_count > 1) {
        fputs("<h2>Each model's cheapest run that qualifies</h2>\n", out);
        print_table(out, comparison, comparison->model_bests, comparison->model_count, MODELS_MAX);
    }
    for (int i = 0; i < FACTORS; i++)
        print_factor(out, comparison, &report_factors[i]);
    fputs("<h2>Runs</h2>\n<p>Cheapest first; * marks the Pareto set.</p>\n", out);
    print_table(out, comparison, comparison->ranked, comparison->runs->count, ROWS_MAX);
    return draft_commit(&page, error);
}
