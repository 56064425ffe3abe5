#include "analysis/logs/log_layout.h"

#include <stdarg.h>
#include <stdio.h>

#include "analysis/logs/log_survey.h"

bool layout_doubt(struct layout *layout, const char *format, ...)
{
    va_list arguments;

    if (*layout->doubt)
        return false;
    va_start(arguments, format);
    vsnprintf(layout->doubt, sizeof layout->doubt, format, arguments);
    va_end(arguments);
    return true;
}

void layout_suggest(struct layout *layout, const char *format, ...)
{
    char options[sizeof layout->suggestion];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(options, sizeof options, format, arguments);
    va_end(arguments);
    TEXT_APPEND(layout->suggestion, " %s", options);
}

const char *likely_time_unit(double interval)
{
    return interval <= LONGEST_INTERVAL_S ? "s"
           : interval < 2e4               ? "ms"
           : interval < 2e6               ? "us"
                                          : "ns";
}

bool layout_is_settled(const struct layout *layout, struct error *error)
{
    const struct log_sample *sample = layout->sample;
    const struct record *shown = sample->header.count ? &sample->header : sample->records;
    const char *options = layout->suggestion;
    char columns[MESSAGE_SIZE] = "";

    if (!*layout->doubt)
        return true;
    for (int i = 0; i < shown->count; i++)
        TEXT_APPEND(columns, "%s%d \"%.32s\"", i ? ", " : "", i + 1, shown->cells[i]);
    return refuse(error, "%s.%s%s%s %s %s", layout->doubt, *options ? " If it fits, add" : "",
                  options, *options ? "." : "",
                  sample->header.count ? "The columns are" : "With no header, the first row is",
                  columns);
}

/* Rows are taken to be evenly spaced only if no column could hold their times. */
static void check_untimed(struct survey *survey)
{
    struct layout *layout = survey->layout;

    for (int column = 0; column < survey->width; column++) {
        const struct column_traits *traits = &survey->traits[column];
        enum role role = survey->headings[column].role;

        if (role == ROLE_NONE && is_most(survey, traits->numbers) && traits->rises &&
            !traits->counts) {
            layout_doubt(layout, "column %d rises, but nothing says that it is the time",
                         column + 1);
            layout_suggest(layout, "--time-column %d --time-unit %s", column + 1,
                           likely_time_unit((traits->most - traits->least) / traits->changes));
            survey->headings[column].role = ROLE_OTHER;
            return;
        }
        if (role == ROLE_TIME || role == ROLE_DATE || is_most(survey, traits->clocks)) {
            layout_doubt(layout, "column %d %s, so the rows have no times", column + 1,
                         traits->numbers ? "goes back and forth"
                                         : "is not like 2026-01-31 12:00:00");
            layout_suggest(layout, "--interval 1s");
            return;
        }
    }
    if (survey->sample->has_clocks) {
        layout_doubt(layout, "its times are not like 2026-01-31 12:00:00, so the rows have none");
        layout_suggest(layout, "--interval 1s");
    }
}

/* A table of results has a mean power for each row, a duration or a name. */
static void check_is_log(struct survey *survey)
{
    bool has_results = survey->headings[survey->layout->series->column].is_mean;

    for (int column = 0; column < survey->sample->header.count; column++) {
        const struct column_traits *traits = &survey->traits[column];
        const char *heading = heading_of(survey, column);

        has_results |=
            traits->numbers && (strcasestr(heading, "time") || strcasestr(heading, "duration") ||
                                strcasestr(heading, "interval") || text_starts_with(heading, "dt"));
        has_results |=
            (survey->headings[column].role == ROLE_NONE || strcasestr(heading, "model")) &&
            traits->texts && traits->changes && !traits->period;
    }
    if (has_results &&
        layout_doubt(
            survey->layout,
            "the rows have no times, and seem to be separate results rather than readings in turn"))
        layout_suggest(survey->layout, "--interval 1s");
}

static void settle_time(struct survey *survey, int time)
{
    struct log_options *options = survey->reader->options;
    struct layout *layout = survey->layout;
    const struct column_traits *traits = &survey->traits[time];
    bool is_number = traits->numbers > traits->in_seconds + traits->timestamps;
    int next = survey_find_best(survey, ROLE_TIME, time);

    if (survey->headings[time].rank == RANK_BY_UNIT && next >= 0) {
        layout_doubt(layout, "columns %d and %d could each be the time", time + 1, next + 1);
        layout_suggest(layout, "--time-column %d", time + 1);
    }
    options->used[LOG_TIME_UNIT] |= is_number;
    layout->time_unit = options->time_unit ? options->time_unit : survey->headings[time].unit;
    /* A spreadsheet counts days from 1900, which a machine's uptime in seconds can resemble. */
    double step = (traits->most - traits->least) / traits->changes;
    bool may_be_days = is_number && !layout->time_unit && traits->least > 40000 &&
                       traits->most < 55000 && traits->wholes < traits->numbers;
    layout->time_in_days = may_be_days && step < 0.001;
    if (may_be_days && step >= 0.001 && step < 0.05) {
        layout_doubt(layout, "the times could be seconds, or a spreadsheet's days");
        layout_suggest(layout, "--time-unit days");
    }
    layout->time_is_bare = is_number && !layout->time_unit && !layout->time_in_days;
    layout->time_is_whole = traits->wholes == traits->numbers;
    layout->time_is_coarse =
        !traits->fine && !traits->in_seconds && unit_scale(layout->time_unit) >= 1;
    if (layout->time_in_days)
        warn(survey->reader->warnings,
             "the times are taken as a spreadsheet's days (set --time-unit)");
}

/* An unquoted decimal comma splits a number in two, even in what a spreadsheet saves next. */
static void check_commas(struct survey *survey, int power)
{
    const struct log_sample *sample = survey->sample;
    const struct column_traits *traits = &survey->traits[power], *before = traits - (power > 0);
    int wider = 0;

    if (survey->headings[power].rank == RANK_NAMED)
        return;
    for (const struct record *row = sample->records; row < sample->records + sample->rows; row++)
        wider += row->count > sample->header.count && cell_unit(row->cells[row->count - 1]);
    if (sample->header.count && 10 * wider > sample->rows)
        layout_doubt(survey->layout, "rows have more values than the header has headings, as with "
                                     "decimal commas (put such numbers in quotes)");
    if (sample->header.count || sample->dialect.delimiter == ' ' || power == 0 || traits->point ||
        traits->most >= 100 || before->wholes < sample->rows || before->period ||
        survey->headings[power - 1].role != ROLE_NONE)
        return;
    if (layout_doubt(
            survey->layout,
            "columns %d and %d may be one number with a decimal comma (put such numbers in quotes)",
            power, power + 1))
        layout_suggest(survey->layout, "--power-column %d", power + 1);
}

/* How many labels a column has in turn, or 0. Printed lines of several kinds need keep no order. */
static int count_turns(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];
    const struct log_sample *sample = survey->sample;
    bool is_printed = !sample->header.count && sample->dialect.delimiter == ' ' && traits->texts;

    if (traits->period && (traits->texts || survey_names_gpus(survey, column)))
        return traits->period;
    return is_printed && 4 * traits->changes > sample->rows && 4 * traits->distinct < sample->rows
               ? traits->distinct
               : 0;
}

/* Rows of several GPUs must not pass for one's because the column that names them is not known. */
static void find_unread_labels(struct survey *survey)
{
    struct layout *layout = survey->layout;
    const struct log_sample *sample = survey->sample;
    int gpu = layout->column[ROLE_GPU], known = gpu < 0 ? 1 : survey->traits[gpu].distinct;

    for (int column = 0; column < survey->width; column++) {
        const struct column_traits *traits = &survey->traits[column];
        const char *first = sample_cell(sample, 0, column);
        enum role role = survey->headings[column].role;

        if (role == ROLE_GPU && gpu < 0 && traits->changes)
            layout->passed_column = column;
        if ((role != ROLE_NONE && role != ROLE_GPU && role != ROLE_HOST) || column == gpu ||
            column == layout->column[ROLE_HOST] || column == layout->series->column ||
            traits->texts + traits->wholes < sample->rows)
            continue;
        if (gpu < 0 && text_starts_with(first, "MIG-") &&
            layout_doubt(layout,
                         "column %d names MIG slices, which each repeat their board's power, and "
                         "no column names the board",
                         column + 1))
            layout_suggest(layout, "--gpu-column %d", column + 1);
        if (layout->column[ROLE_HOST] < 0 &&
            count_turns(survey, column) > max_int(known, layout->turns)) {
            layout->turns_column = column;
            layout->turns = count_turns(survey, column);
            layout->turns_are_numbered = strpbrk(first, "0123456789");
        }
        layout->is_steady[column] = traits->changes < traits->distinct &&
                                    2 * traits->distinct <= sample->rows &&
                                    (sample->header.count || traits->texts);
        layout->width = max_int(layout->width, layout->is_steady[column] * (column + 1));
    }
}

/* As in any table: the numbers decide it, and otherwise semicolons leave it open. */
static char choose_decimal_mark(const struct survey *survey)
{
    bool point = false, comma = false;

    for (int column = 0; column < survey->width; column++) {
        point |= survey->traits[column].point;
        comma |= survey->traits[column].comma;
    }
    if (point != comma)
        return point ? '.' : ',';
    return survey->sample->dialect.delimiter == ';' || comma ? 0 : '.';
}

static void settle_columns(struct survey *survey)
{
    const struct log_options *options = survey->reader->options;
    struct layout *layout = survey->layout;

    for (int role = ROLE_POWER - 1; role >= ROLE_TIME; role--) {
        layout->column[role] = survey_find_best(survey, (enum role)role, -1);
        layout->width = max_int(layout->width, layout->column[role] + 1);
    }

    int time = layout->column[ROLE_TIME], gpu = layout->column[ROLE_GPU],
        limit = layout->column[ROLE_LIMIT];
    bool untimed = time < 0 && !(options->interval_s > 0) && !survey->sample->stamped;
    layout->gpu_is_number = gpu >= 0 && 10 * survey->traits[gpu].wholes >= 9 * survey->sample->rows;
    layout->gpu_is_guessed = layout->gpu_is_number && survey->headings[gpu].rank < RANK_GPU_ID;
    layout->limit_bits = limit >= 0 && survey->headings[limit].bits;
    layout->decimal_mark = choose_decimal_mark(survey);
    if (time >= 0)
        settle_time(survey, time);
    if (untimed)
        check_untimed(survey);
    settle_power(survey);
    if (layout->series_count == 0)
        return;
    if (untimed)
        check_is_log(survey);
    check_commas(survey, layout->series->column);
    if (!options->gpus && !options->gpu_columns.count)
        find_unread_labels(survey);
}

bool layout_settle(struct log_reader *reader, const struct log_sample *sample,
                   struct layout *layout, struct error *error)
{
    SCRATCH(scratch);
    struct survey *survey = NEW(&scratch, struct survey, 1);

    if (!survey)
        return fail_memory(error);
    if (sample->header.too_wide || sample->records->too_wide)
        return refuse(error, "there are over %d columns", CELLS_MAX);
    if (sample->rows == 0)
        return refuse(error, "has no rows of power readings");
    *layout = (struct layout){sample, .spare_column = -1, .passed_column = -1};
    *survey = (struct survey){reader, sample, layout,
                              .width = max_int(sample->header.count, sample->width)};
    if (!survey_columns(survey, error))
        return false;
    settle_columns(survey);
    return layout_is_settled(layout, error);
}
