#include "report/comparison_report.h"

#include "base/text.h"
#include "report/comparison_words.h"

enum { ROWS_MAX = 20, CONTRASTS_MAX = 20 };

/* Prints a run's row, or for NULL the headings. */
static void print_row(FILE *out, const struct comparison *comparison,
                      const struct standing *standing, const int widths[static FIELDS])
{
    fputc(standing && standing->pareto ? '*' : ' ', out);
    for (enum field field = 0; field < FIELDS; field++) {
        const char *text = field_heading(comparison, field);
        struct sentence cell;

        if (!text)
            continue;
        if (standing) {
            cell = say_field(comparison, standing, field);
            text = cell.text;
        }
        int room = widths[field] - text_width(text), after = field < NAME_FIELDS ? room : 0;
        fprintf(out, "%*s%s%*s", (field ? 2 : 1) + room - after, "", text, after, "");
    }
    fputc('\n', out);
}

static void print_table(FILE *out, const struct comparison *comparison,
                        const struct standing *const *rows, int count)
{
    int widths[FIELDS] = {0};

    for (enum field field = 0; field < FIELDS; field++) {
        const char *heading = field_heading(comparison, field);
        for (int i = 0; heading && i < count; i++)
            widths[field] = max_int(max_int(widths[field], text_width(heading)),
                                    text_width(say_field(comparison, rows[i], field).text));
    }
    print_row(out, comparison, NULL, widths);
    for (int i = 0; i < count; i++)
        print_row(out, comparison, rows[i], widths);
}

/* The cheapest runs, and after them any others of the Pareto set. */
static void print_runs(FILE *out, const struct comparison *comparison)
{
    const struct standing *rows[2 * ROWS_MAX];
    int count = 0;

    for (int i = 0; i < comparison->runs->count && count < COUNT_OF(rows); i++)
        if (i < ROWS_MAX || comparison->ranked[i]->pareto)
            rows[count++] = comparison->ranked[i];
    fputs("\nRuns, cheapest first (* marks the Pareto set of tokens/s and tokens/J)\n", out);
    print_table(out, comparison, rows, count);
    text_print_rest(out, comparison->runs->count - count);
}

static void print_factor(FILE *out, const struct comparison *comparison,
                         const struct factor *factor)
{
    const struct pairing *pairing = &comparison->pairing;
    int count = 0;

    fprintf(out, "\n%s, with %s\n  %s\n", factor->heading, factor->rule,
            say_factor(comparison, factor->trait).text);
    for (int i = 0; i < pairing->contrast_count; i++)
        if (pairing->contrasts[i].factor == factor->trait && count++ < CONTRASTS_MAX)
            fprintf(out, "  %s:\n    %s\n", say_subject(&pairing->contrasts[i]).text,
                    say_finding(&pairing->contrasts[i]).text);
    text_print_rest(out, count - CONTRASTS_MAX);
}

void text_print_comparison(FILE *out, const struct comparison *comparison)
{
    fprintf(out, "%s\n", say_comparison(comparison).text);
    if (comparison->model_count > 1) {
        fputs("\nEach model's cheapest run that qualifies\n", out);
        print_table(out, comparison, comparison->model_bests,
                    min_int(comparison->model_count, ROWS_MAX));
        text_print_rest(out, comparison->model_count - ROWS_MAX);
    }
    print_runs(out, comparison);
    for (int i = 0; i < FACTORS; i++)
        print_factor(out, comparison, &report_factors[i]);
}
