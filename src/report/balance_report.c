#include "report/balance_report.h"

#include "base/text.h"
#include "report/result_fields.h"

static json_t *json_of_example(const struct example_step *step)
{
    json_t *ranks = json_array();

    for (const struct example_rank *rank = step->ranks; rank < step->ranks + step->rank_count;
         rank++)
        ranks = json_append(ranks, json_pack("{sf sf so}", "time_s", rank->work_s,
                                             "predicted_baseline_s", rank->found_s, "core_mhz",
                                             number_or_null(round(rank->core_mhz))));
    return json_pack("{sI sf sf so}", "step", (json_int_t)step->index, "time_s", step->time_s,
                     "predicted_baseline_s", step->found_s, "ranks", ranks);
}

json_t *json_of_balancing(const struct balance_history *history)
{
    if (history->steps == 0)
        return json_null();

    json_t *examples = json_array();
    for (long i = history->steps - EXAMPLE_STEPS; i < history->steps; i++)
        if (i >= 0)
            examples =
                json_append(examples, json_of_example(&history->examples[i % EXAMPLE_STEPS]));
    return json_pack("{sI so}", "steps", (json_int_t)history->steps, "examples", examples);
}

/* What the two charts share, so that they can be compared. */
struct chart_scale {
    double end_s;
    double low_mhz, top_mhz;
};

static struct chart_scale find_scale(const json_t *examples)
{
    struct chart_scale scale = {.low_mhz = NAN, .top_mhz = NAN};
    const json_t *step, *rank;
    size_t i, k;

    json_array_foreach(examples, i, step) {
        scale.end_s += greater(count_at(step, "time_s"), count_at(step, "predicted_baseline_s"));
        json_array_foreach(json_object_get(step, "ranks"), k, rank) {
            scale.low_mhz = fmin(scale.low_mhz, number_at(rank, "core_mhz"));
            scale.top_mhz = fmax(scale.top_mhz, number_at(rank, "core_mhz"));
        }
    }
    return scale;
}

/* A row for each rank, and a bar for its passes in each step. */
static void add_steps(struct document *document, const json_t *examples, bool as_found)
{
    const char *key = as_found ? "predicted_baseline_s" : "time_s";
    struct chart_scale scale = find_scale(examples);
    struct chart *chart =
        document_chart(document, .label = "Each rank's work in successive steps, coloured by clock",
                       .x = {.title = "Time (s)", .reaches = scale.end_s},
                       .coldest = phrase_format("%.0f MHz", fmax(scale.low_mhz, 0)).text,
                       .hottest = phrase_format("%.0f MHz", fmax(scale.top_mhz, 0)).text);
    size_t ranks = json_array_size(json_object_get(json_array_get(examples, 0), "ranks")), i;
    const json_t *step;
    double start_s = 0;

    for (size_t k = 0; k < ranks; k++)
        chart_add_row(chart, phrase_format("Rank %zu", k).text);
    chart_add_series(chart, SERIES_BARS, COLOUR_BY_HEAT, NULL);
    json_array_foreach(examples, i, step) {
        for (size_t k = 0; k < ranks; k++) {
            const json_t *rank = json_array_get(json_object_get(step, "ranks"), k);
            double mhz = as_found ? scale.top_mhz : number_at(rank, "core_mhz");
            double heat = (mhz - scale.low_mhz) / (scale.top_mhz - scale.low_mhz);
            struct phrase tip = phrase_format("Step %.0f: %.0f ms", count_at(step, "step"),
                                              1e3 * count_at(rank, key));

            if (!isnan(mhz))
                TEXT_APPEND(tip.text, " at %.0f MHz", mhz);
            chart_add_point(chart, (struct chart_point){.y = (double)k,
                                                        .low = start_s,
                                                        .high = start_s + count_at(rank, key),
                                                        .tip = tip.text,
                                                        .heat = fmin(heat, 1)});
        }
        start_s += count_at(step, key);
    }
}

void describe_balancing(struct document *document, const json_t *balancing)
{
    const json_t *examples = json_object_get(balancing, "examples");

    if (json_array_size(examples) == 0)
        return;
    document_section(document, "Each rank's steps");
    document_caption(
        document,
        "The last steps in which ranks were slowed, on %d ranks at most. A bar is a "
        "rank's forward and backward passes, and the rest of a step is its waiting and "
        "the optimizer. Before is predicted for the same batches.",
        EXAMPLE_RANKS);
    document_subsection(document, "Before");
    add_steps(document, examples, true);
    document_subsection(document, "After");
    add_steps(document, examples, false);
}
