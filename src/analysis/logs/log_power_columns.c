/* Chooses a table's columns of readings, with their units and the GPUs that they are of. */
#include "analysis/logs/log_series.h"
#include "analysis/logs/log_survey.h"

#define MILLIWATTS_LEAST 5000 /* that a GPU's highest reading can be */

/* nvidia-smi's rows without a header or units have two decimals in watts alone. */
static int find_smi_power(const struct survey *survey)
{
    int found = -1;

    for (int column = 0; column < survey->width; column++) {
        const struct column_traits *traits = &survey->traits[column];

        if (survey->headings[column].role != ROLE_NONE ||
            (!traits->point && traits->wholes == traits->numbers))
            continue;
        if (found >= 0 || !is_most(survey, traits->two_decimals))
            return -1;
        found = column;
    }
    return survey->sample->header.count ||
                   (survey->width > 1 && survey->sample->dialect.delimiter != ',')
               ? -1
               : found;
}

/* How likely a column of unknown meaning is to be the power; 0 if it cannot be. */
static int rate_as_power(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];
    const char *unit = cell_unit(sample_cell(survey->sample, 0, column));

    if (survey->headings[column].role != ROLE_NONE || !unit || *unit || traits->counts ||
        !(traits->most >= 5 && traits->most < 1e3 * GPU_MOST_W))
        return 0;
    return 1 + 2 * (traits->falls > 0) + (traits->wholes < traits->numbers);
}

/* The rows in which a label such as "DCGM_FI_DEV_POWER_USAGE" names the metric as power. */
static int count_power_rows(const struct survey *survey, int column)
{
    int count = 0;

    for (int row = 0; row < survey->sample->rows && survey->traits[column].texts; row++)
        count += heading_read(sample_cell(survey->sample, row, column), false).role == ROLE_POWER;
    return count;
}

/* Headings such as "GPU 0" and "Value" could be those of any panel of a dashboard. */
static void check_bare(struct survey *survey)
{
    bool is_power = survey->reader->options->power_unit;

    for (int column = 0; column < survey->width; column++) {
        int count = count_power_rows(survey, column);

        if (count && count < survey->sample->rows) {
            layout_doubt(survey->layout,
                         "column %d names several metrics (keep only the rows of power)",
                         column + 1);
            return;
        }
        is_power |= count > 0;
    }
    if (!is_power) {
        layout_doubt(survey->layout, "neither the headings nor the values say that they are power");
        layout_suggest(survey->layout, "--power-unit W");
    }
}

static int find_unnamed_power(struct survey *survey)
{
    int best = survey_find_best(survey, ROLE_BARE, -1), most = 0, ties = 0;

    if (best >= 0) {
        check_bare(survey);
        return best;
    }
    best = find_smi_power(survey);
    if (best >= 0) {
        warn(survey->reader->warnings,
             "with no header, column %d is taken as power, since nvidia-smi gives two decimals "
             "only for that (set --power-column)",
             best + 1);
        return best;
    }
    for (int column = 0; column < survey->width; column++) {
        int rating = rate_as_power(survey, column);

        ties = rating > most ? 0 : ties + (rating == most);
        best = rating > most ? column : best;
        most = max_int(most, rating);
    }
    layout_doubt(survey->layout, "no column is known to hold power%s",
                 best < 0 ? " (log power.draw, or set --power-column)"
                 : ties   ? " (name each GPU's with --power-column)"
                          : "");
    if (best >= 0 && !ties)
        layout_suggest(survey->layout, "--power-column %d", best + 1);
    return -1;
}

static bool is_like(const struct survey *survey, int column, int best)
{
    return survey_can_fill(survey, column, survey->headings[best].role) &&
           survey->headings[column].rank == survey->headings[best].rank;
}

/* Weights & Biases puts the run's name before " - ". */
static bool is_of_another_run(const struct survey *survey, int column, int best)
{
    const char *first = heading_of(survey, best), *end = strstr(first, " - ");
    bool is_chart = strstr(first, " - system/") || strcmp(heading_of(survey, 0), "Step") == 0;

    return end && is_chart &&
           strncmp(heading_of(survey, column), first, (size_t)(end - first) + 3) != 0;
}

/* Suggests the options that name every column like `best`. */
static void suggest_alike(struct survey *survey, int best)
{
    for (int first = 0, end; first < survey->width; first = end + 1) {
        for (end = first; end < survey->width && is_like(survey, end, best) &&
                          !is_of_another_run(survey, end, best);)
            end++;
        if (end > first + 1)
            layout_suggest(survey->layout, "--power-column %d-%d", first + 1, end);
        else if (end > first)
            layout_suggest(survey->layout, "--power-column %d", end);
    }
}

/* NVML gives whole milliwatts, which scripts often save as they are. */
static const struct unit *find_power_unit(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];
    const struct heading *heading = &survey->headings[column];
    struct log_options *options = survey->reader->options;

    options->used[LOG_POWER_UNIT] |= traits->in_watts < traits->numbers;
    if (options->power_unit || heading->unit)
        return options->power_unit ? options->power_unit : heading->unit;
    if (heading->summed || traits->wholes < traits->numbers || !(traits->most > MILLIWATTS_LEAST) ||
        traits->most > 1e3 * GPU_MOST_W || options->summed)
        return NULL;
    warn(survey->reader->warnings, "the readings are whole numbers and too high for watts, so they "
                                   "are taken as milliwatts (set --power-unit)");
    return unit_find(WATTS, "mW");
}

static bool speaks_of_mig(const char *heading)
{
    const char *slices = strstr(heading, "g.");

    return strstr(heading, "MIG") ||
           (slices && slices > heading && is_digit(slices[-1]) && is_digit(slices[2]));
}

/* Each MIG slice of a board repeats its power, and a GPU's series is split when its pod changes. */
static bool repeats_gpu(struct survey *survey, int column, int earlier)
{
    const char *heading = heading_of(survey, column), *theirs = heading_of(survey, earlier);
    const struct column_traits *traits = &survey->traits[column];
    bool may_be_slices = speaks_of_mig(heading) && speaks_of_mig(theirs) && !traits->missing &&
                         !survey->traits[earlier].missing;

    if (!*heading || (strcmp(heading, theirs) != 0 && !may_be_slices) ||
        !sample_columns_agree(survey->sample, earlier, column, 1, 0.02))
        return false;
    if (sample_columns_agree(survey->sample, earlier, column, 1, 0) &&
        (traits->changes || traits->missing)) {
        warn(survey->reader->warnings, "columns that repeat a GPU, as MIG slices do, count once");
        return true;
    }
    if (survey->headings[column].rank != RANK_NAMED &&
        layout_doubt(survey->layout,
                     "columns %d and %d are nearly equal, as for MIG slices of one board, so name "
                     "one column for each GPU",
                     earlier + 1, column + 1))
        suggest_alike(survey, column);
    return false;
}

static void name_series(struct survey *survey, struct series *series)
{
    const char *heading = heading_of(survey, series->column);
    bool is_taken = !*heading;

    series_name_gpu(heading, series->name);
    if (*series->name)
        return;
    for (const struct series *other = survey->layout->series; other < series; other++) {
        if (repeats_gpu(survey, series->column, other->column)) {
            memcpy(series->name, other->name, sizeof series->name);
            return;
        }
        is_taken |= strcmp(heading_of(survey, other->column), heading) == 0;
    }
    if (is_taken)
        text_format(series->name, sizeof series->name, "column %d", series->column + 1);
    else
        TEXT_COPY(series->name, strchr(heading, '{') ? strchr(heading, '{') : heading);
}

static void add_series(struct survey *survey, int column)
{
    struct layout *layout = survey->layout;
    struct series *series = &layout->series[layout->series_count++];

    *series = (struct series){.column = column, .unit = find_power_unit(survey, column)};
    name_series(survey, series);
    layout->width = max_int(layout->width, column + 1);
    layout->averaged |= survey->headings[column].averaged;
    layout->summed |= survey->headings[column].summed;
    layout->needs_watts |=
        !survey->sample->header.count && is_most(survey, survey->traits[column].in_watts);
}

/* Takes every column like `best`, each as a GPU. */
static void take_wide(struct survey *survey, int best)
{
    bool named = survey->headings[best].rank == RANK_NAMED;

    for (int column = 0; column < survey->width; column++) {
        if (!is_like(survey, column, best))
            continue;
        add_series(survey, column);
        if (!named && is_of_another_run(survey, column, best) &&
            layout_doubt(survey->layout, "the columns are of several runs, so name those of one"))
            suggest_alike(survey, best);
    }
}

static void take_one(struct survey *survey, int best, int next)
{
    struct layout *layout = survey->layout;

    add_series(survey, best);
    if (next < 0)
        return;

    const struct heading *other = &survey->headings[next];
    double scale = unit_scale(other->unit) / unit_scale(layout->series->unit);
    if (!survey_is_better(survey, best, next) &&
        !(scale != 1 && sample_columns_agree(survey->sample, best, next, scale, 0.01))) {
        layout_doubt(layout,
                     "columns %d and %d could each be the power, so name one, or all if each is "
                     "another GPU's",
                     best + 1, next + 1);
        suggest_alike(survey, best);
    }
    /* On a machine with several models, only some may have instant power. */
    if (other->averaged && scale == 1) {
        layout->spare_column = next;
        layout->width = max_int(layout->width, next + 1);
    }
}

/* Whether two headings differ only in their numbers and punctuation. */
static bool have_one_pattern(const char *a, const char *b)
{
    char patterns[2][GPU_NAME_SIZE];

    TEXT_COPY(patterns[0], a);
    TEXT_COPY(patterns[1], b);
    for (int i = 0; i < 2; i++)
        for (char *digit; (digit = strpbrk(patterns[i], "0123456789"));)
            *digit = ' ';
    return names_match(patterns[0], patterns[1]);
}

/* Numbers in headings tell GPUs apart if the headings say so, or are otherwise the same. */
static bool is_wide(const struct survey *survey, int best)
{
    const struct heading *chosen = &survey->headings[best];
    int gpu = survey->layout->column[ROLE_GPU];

    if (chosen->rank == RANK_NAMED)
        return true;
    if (!chosen->numbered || (gpu >= 0 && survey->traits[gpu].changes))
        return false;
    for (int column = 0; column < survey->width; column++) {
        const char *heading = heading_of(survey, column);

        if (is_like(survey, column, best) && !chosen->of_gpu && !chosen->is_legend &&
            chosen->role != ROLE_BARE && !strchr(heading, '{') &&
            !have_one_pattern(heading, heading_of(survey, best)))
            return false;
    }
    return true;
}

void settle_power(struct survey *survey)
{
    int best = survey_find_best(survey, ROLE_POWER, -1),
        next = survey_find_best(survey, ROLE_POWER, best);

    best = best < 0 ? find_unnamed_power(survey) : best;
    if (best < 0)
        return;

    /* Beside one numbered heading, "power" may be another GPU's, as pandas writes "power.1". */
    bool is_pair = next >= 0 && *heading_of(survey, best) &&
                   survey->headings[best].rank != RANK_NAMED && !survey->headings[next].numbered &&
                   have_one_pattern(heading_of(survey, best), heading_of(survey, next));
    if (is_pair)
        survey->headings[next].rank = survey->headings[best].rank;
    if (!is_pair && is_wide(survey, best))
        take_wide(survey, best);
    else
        take_one(survey, best, next);
}
