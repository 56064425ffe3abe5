/* Documents in both forms, and the sections that are described from a stored summary. */
#include <string.h>

#include "report/budget_report.h"
#include "report/render.h"
#include "report/saving_report.h"
#include "report/sweep_report.h"
#include "support/support.h"

#define HOSTILE "<b>&'\x1b[2J"

static struct error error;
static char shown[1 << 16];

static const char *as_text(const struct document *document)
{
    FILE *out = fmemopen(shown, sizeof shown, "w");

    *shown = '\0';
    assert_true(document_print(out, document, &error));
    fclose(out);
    return shown;
}

/* Without the head, whose style sheet would match too much. */
static const char *as_page(struct document *document)
{
    struct path path = scratch_path("page.html");

    document->page_path = path.text;
    assert_ok(document_write_page(document, &error), &error);
    document->page_path = NULL;

    FILE *page = fopen(path.text, "r");
    require(page);
    shown[fread(shown, 1, sizeof shown - 1, page)] = '\0';
    fclose(page);
    return strstr(shown, "</style>");
}

TEST(a_terminal_aligns_facts_and_columns_by_characters)
{
    DOCUMENT(document, NULL, NULL);

    document_answer(&document, "Two %s", "jobs");
    document_append(&document, " ran.");
    document_fact(&document, "basis", "measured");
    document_fact(&document, "\u00b5", "small");
    for (int i = 0; i < 2; i++) {
        document_row(&document);
        document_name(&document, "Job", i ? "pretrain" : "\u00b5");
        document_cell(&document, "W", "%d", i ? 5 : 1200);
    }
    document_detail(&document, "paused");
    assert_string_equal(as_text(&document), "Two jobs ran.\n"
                                            "  basis  measured\n"
                                            "  \u00b5      small\n"
                                            "\n"
                                            "  Job          W\n"
                                            "  \u00b5         1200\n"
                                            "  pretrain     5\n"
                                            "            paused\n");
}

TEST(each_form_counts_the_rows_that_it_leaves_out)
{
    DOCUMENT(document, NULL, NULL);

    document_table(&document, 10);
    for (int i = 0; i < 3; i++) {
        document_row(&document)->only = i < 1 ? EVERYWHERE : PAGE;
        document_cell(&document, "Row", "%d", i);
        document_cell(&document, "Typed", "yes")->only = TERMINAL;
    }
    assert_string_equal(as_text(&document),
                        "  Row  Typed\n    0    yes\n  and 9 more, which --json lists\n");
    assert_contains(as_page(&document), "And 7 more");
    assert_null(strstr(as_page(&document), "Typed"));
}

TEST(no_text_of_any_block_can_reach_a_terminal_or_a_browser_as_code)
{
    struct warnings warnings = {0};
    DOCUMENT(document, "wanted", &warnings);

    warn(&warnings, HOSTILE);
    document.title = HOSTILE;
    for (enum block_kind kind = 0; kind <= BLOCK_CODE; kind++)
        document_add(&document, kind, "", HOSTILE);
    document_figure(&document, HOSTILE, phrase_format(HOSTILE), HOSTILE);
    document_fact(&document, HOSTILE, HOSTILE);
    document_item(&document, HOSTILE);
    document_detail(&document, HOSTILE);
    document_name(&document, HOSTILE, HOSTILE)->tip = HOSTILE;

    struct axis axis = {.title = HOSTILE, .limit_name = HOSTILE};
    struct chart *chart = document_chart(&document, .label = HOSTILE, .x = axis, .y = axis,
                                         .coldest = HOSTILE, .hottest = HOSTILE);
    chart_add_bar(chart, HOSTILE, 1);
    chart_add_series(chart, SERIES_DOTS, COLOUR_RED, HOSTILE);
    chart_add_point(chart, (struct chart_point){.tip = HOSTILE, .note = HOSTILE});

    assert_contains(as_text(&document), "<b>&'?[2J");
    assert_null(strchr(as_text(&document), '\x1b'));
    assert_contains(as_page(&document), "&#60;b&#62;&#38;&#39; [2J");
    assert_null(strstr(as_page(&document), "&'"));
    assert_null(strchr(as_page(&document), '\x1b'));
}

TEST(a_document_without_memory_is_refused)
{
    DOCUMENT(document, "wanted", NULL);

    document.arena.failed = true;
    document_name(&document, "Job", "lost");
    document_detail(&document, "lost");
    assert_false(document_print(stdout, &document, &error));
    assert_false(document_write_page(&document, &error));
    assert_contains(error.text, "out of memory");
}

/* Every section is asked for, and only those that the summary has may appear. */
static const char *describe_stored(const char *path)
{
    DOCUMENT(document, NULL, NULL);
    json_t *summary = json_load_file(path, 0, NULL);

    assert_non_null(summary);
    describe_saving(&document, summary);
    describe_budget(&document, summary);
    describe_sweep(&document, summary);
    json_decref(summary);
    return as_text(&document);
}

TEST(stored_summaries_can_be_shown)
{
    const char *text = describe_stored(SAMPLES "/run-kernels/summary.json");

    assert_contains(text, "wattshed: 149 steps on 1 x Simulated GDDR card (simulated;");
    assert_contains(text, "  saving    1.65 \u00b1 0.46% of the energy\n");
    assert_contains(text, "regions raise the predicted saving from 1.72% to 2.38%");
    assert_contains(text, "    --slowdown  5%  saves  4.2% ( 12 kWh) and adds 45 GPU-hours\n");
    assert_contains(describe_stored(SAMPLES "/run-budget/summary.json"),
                    "it drew 624.1 W for 1.05 s. What the budget cost is unknown");
    assert_contains(describe_stored(SAMPLES "/run-paused/summary.json"), "Pauses idled the GPUs");
    assert_contains(describe_stored(SAMPLES "/sweep/summary.json"),
                    "1410 MHz to 776 MHz    -52.3 \u00b1 0.1");
    assert_string_equal(describe_stored(SAMPLES "/measure/summary.json"), "");
}

RUN_TESTS(T(a_terminal_aligns_facts_and_columns_by_characters),
          T(each_form_counts_the_rows_that_it_leaves_out),
          T(no_text_of_any_block_can_reach_a_terminal_or_a_browser_as_code),
          T(a_document_without_memory_is_refused), T(stored_summaries_can_be_shown))
