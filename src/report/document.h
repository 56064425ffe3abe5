/*
 * A report as a tree of blocks, which says what there is to show and nothing of how. Each report
 * adds its blocks once, and render.h shows them on a terminal or as a page. All text is plain, and
 * may come from a user: only the renderers escape it. A report also gives its figures as JSON.
 *
 * Adding a block cannot fail. A document that ran out of memory is refused when it is rendered.
 */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "base/phrase.h"

/* A chart with several series gives them COLOUR_BLUE and the colours that follow it. */
enum colour {
    COLOUR_NONE, /* that of the axes */
    COLOUR_BLUE,
    COLOUR_ORANGE,
    COLOUR_GREEN,
    COLOUR_GREY,
    COLOUR_PURPLE,
    COLOUR_RED,
    COLOUR_YELLOW,
    COLOUR_BROWN,
    COLOUR_PALE,
    COLOUR_BY_HEAT, /* each bar takes its own, from blue to orange */
};

enum { SERIES_COLOURS = COLOUR_BROWN };

enum axis_scale {
    AXIS_FROM_ZERO,
    AXIS_FITTED,
    AXIS_LOGARITHMIC, /* unless the range is too narrow for that, when it starts from zero */
    AXIS_CLOCK,       /* seconds since 1970, shown by the local clock */
};

struct axis {
    const char *title; /* with the unit */
    enum axis_scale scale;
    const char *limit_name; /* of a dashed line at `limit`; NULL for none */
    double limit;
    double reaches; /* at least this far, so that two charts can be compared */
};

struct chart_point {
    double x, y, low, high;
    const char *tip;  /* shown under the pointer */
    const char *note; /* written beside a dot, or on a bar that has room */
    double heat;      /* from 0 to 1 */
    bool faint;
};

enum series_style {
    SERIES_LINE,    /* a `y` of NAN breaks it */
    SERIES_BAND,    /* a line, within a band from `low` to `high` */
    SERIES_COLUMNS, /* evenly spaced, each from `low` to `high` */
    SERIES_BARS,    /* each in row `y`, from `low` to `high` along the x axis */
    SERIES_SPANS,   /* each shades the chart from `low` to `high` along the x axis */
    SERIES_TICKS,   /* a scale above the chart: a tick at each `x`, under its note if it has one */
    SERIES_DOTS,
    SERIES_LARGE_DOTS,
    SERIES_RINGS,
};

struct chart_series {
    enum series_style style;
    enum colour colour;
    const char *name; /* for the legend; may be NULL */
    struct chart_point *points;
    int count, capacity;
    struct chart_series *next;
};

/* Series of points, in the units of the axes. The renderer chooses the ranges. */
struct chart {
    const char *label; /* for those who cannot see it */
    struct axis x, y;
    const char *coldest, *hottest; /* name the ends of a scale of heat, for the legend */

    struct chart_series rows; /* in place of a y axis: a point for each, whose note is its name */
    struct chart_series *first, *last;
    struct arena *arena;
};

enum medium { EVERYWHERE, TERMINAL, PAGE };

/* A page has its answer in front. The rest is at its end, where each heading folds a section. */
enum placement {
    IN_FRONT,
    FOLDED,           /* a terminal shows it where it was added */
    FOLDED_PAGE_ONLY, /* a terminal leaves it out */
};

enum block_kind {
    BLOCK_HEADING,
    BLOCK_ANSWER, /* what was found, in a sentence or two */
    BLOCK_PARAGRAPH,
    BLOCK_NOTICE, /* a caveat that must not be missed */

    /* Only pages show these. */
    BLOCK_SECTION, /* a heading, for what needs none in a terminal */
    BLOCK_SUBSECTION,
    BLOCK_CAPTION, /* a paragraph that explains a chart or a table */
    BLOCK_CODE,
    BLOCK_CHART,

    /* Four groups, each followed by the kind of block that it holds. */
    BLOCK_FIGURES,
    BLOCK_FIGURE, /* on pages only: a headline figure, with its basis as a detail */
    BLOCK_FACTS,
    BLOCK_FACT, /* a name and its value */
    BLOCK_LIST,
    BLOCK_ITEM, /* its name, if it has one, stands out before its text */
    BLOCK_TABLE,
    BLOCK_ROW,

    BLOCK_NUMBER, /* a cell of a row, set to the right */
    BLOCK_WORDS,  /* a cell of a row, set to the left */
    BLOCK_DETAIL, /* a line beneath a figure, an item, or the last cell of a row */
};

struct block {
    enum block_kind kind;
    const char *name, *text;
    struct block *next, *first, *last; /* the block after it, and those within it */
    const struct chart *chart;
    enum placement placement;

    /* A report may set these on a block that it has just added. */
    enum medium only;
    const char *prefix; /* of an answer, on a terminal */
    const char *tip;    /* of a cell: what a page shows under the pointer. It is not copied */
    enum colour colour; /* of an item's key to a chart, or of a cell's bar */
    double bar;         /* of a cell: the length of a bar beneath it, from 0 to 1 */
    bool highlighted;   /* of a row */
    int total;          /* of a list or table: all its entries, of which it may show only some */
    bool compact;       /* of a table: a terminal gives it no margins, and steady columns */
};

struct document {
    const char *title;     /* of the page */
    const char *page_path; /* NULL if no page is wanted, so that charts need not be worked out */
    const struct warnings *warnings;
    enum placement placement; /* of the blocks that are added next */

    struct arena arena;
    struct block body;
    struct block *latest; /* that has text */
    struct block spare;   /* stands in for each block that there is no memory for */
};

/* An empty document that is freed when it goes out of scope. */
#define DOCUMENT(name, page_path_, warnings_)                                                  \
    struct document name __attribute__((cleanup(document_free))) = {.page_path = (page_path_), \
                                                                    .warnings = (warnings_)}

void document_free(struct document *document);

/* Adds a block where its kind belongs. Successive figures, facts or items form one group. */
struct block *document_add(struct document *document, enum block_kind kind, const char *name,
                           const char *format, ...) PRINTF_LIKE(4, 5);

/* Each of these takes a format and its arguments last. */
#define document_heading(document, ...) document_add(document, BLOCK_HEADING, "", __VA_ARGS__)
#define document_answer(document, ...) document_add(document, BLOCK_ANSWER, "", __VA_ARGS__)
#define document_paragraph(document, ...) document_add(document, BLOCK_PARAGRAPH, "", __VA_ARGS__)
#define document_notice(document, ...) document_add(document, BLOCK_NOTICE, "", __VA_ARGS__)
#define document_section(document, ...) document_add(document, BLOCK_SECTION, "", __VA_ARGS__)
#define document_subsection(document, ...) document_add(document, BLOCK_SUBSECTION, "", __VA_ARGS__)
#define document_caption(document, ...) document_add(document, BLOCK_CAPTION, "", __VA_ARGS__)
#define document_fact(document, name, ...) document_add(document, BLOCK_FACT, name, __VA_ARGS__)
#define document_item(document, ...) document_add(document, BLOCK_ITEM, "", __VA_ARGS__)
#define document_detail(document, ...) document_add(document, BLOCK_DETAIL, "", __VA_ARGS__)

/* Continues the text of the latest block. */
void document_append(struct document *document, const char *format, ...) PRINTF_LIKE(2, 3);

/* These start a list or a table. If it shows fewer than `total` entries, it ends by saying so. */
struct block *document_group(struct document *document, enum block_kind kind, int total);
#define document_list(document, total) document_group(document, BLOCK_LIST, total)
#define document_table(document, total) document_group(document, BLOCK_TABLE, total)
struct block *document_row(struct document *document);

/* Each cell names its column, and the first row's cells give the headings. */
#define document_cell(document, column, ...) \
    document_add(document, BLOCK_NUMBER, column, __VA_ARGS__)
#define document_words(document, column, ...) \
    document_add(document, BLOCK_WORDS, column, __VA_ARGS__)
#define document_value(document, column, phrase) \
    document_cell(document, column, "%s", (phrase).text)

/* A cell with a user's name for something, which is cut short if it is very long. */
struct block *document_name(struct document *document, const char *column, const char *name);

/* Only pages show these three. `words` are a command or a list of files, and end with NULL. */
void document_figure(struct document *document, const char *name, struct phrase value,
                     const char *basis);
void document_code(struct document *document, char *const *words);

/* Returns the chart to add series to; or NULL if it will not be shown. */
struct chart *document_add_chart(struct document *document, struct chart chart);
#define document_chart(document, ...) document_add_chart(document, (struct chart){__VA_ARGS__})

/* These copy all the text that they are given, and do nothing to a chart that is NULL. */
void chart_add_row(struct chart *chart, const char *name);
void chart_add_series(struct chart *chart, enum series_style style, enum colour colour,
                      const char *name);

/* Each adds to the latest series, or else starts a blue line or blue bars. */
void chart_add_point(struct chart *chart, struct chart_point point);
void chart_add_bar(struct chart *chart, const char *name, double value); /* in a new row */

static inline void chart_add_xy(struct chart *chart, double x, double y)
{
    chart_add_point(chart, (struct chart_point){.x = x, .y = y});
}

/* The unit that gives an axis of time round numbers, without exponents. */
struct time_unit {
    double seconds;
    const char *title;
};

struct time_unit time_unit_for(double span_s);

/* For renderers: the first block from this one on that a medium shows, or NULL. */
const struct block *block_shown(const struct block *block, enum medium medium);
int block_count_shown(const struct block *parent, enum medium medium);
