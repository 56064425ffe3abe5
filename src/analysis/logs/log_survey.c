#include "analysis/logs/log_survey.h"

enum { GPUS_IN_MACHINE_MAX = 16 };

bool survey_names_gpus(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];
    const char *first = sample_cell(survey->sample, 0, column);

    return ((text_starts_with(first, "GPU") || text_starts_with(first, "cuda:") ||
             strchr(first, '{') || text_starts_with(first, "00000000:")) &&
            strpbrk(first, "0123456789")) ||
           (traits->period > 1 && traits->distinct == traits->period && !traits->point &&
            traits->wholes == survey->sample->rows && traits->most < GPUS_IN_MACHINE_MAX &&
            traits->falls <= survey->sample->rows / traits->period);
}

/* What a column is by its values, where its heading says nothing. */
static struct heading role_from_values(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];

    if (is_most(survey, traits->timestamps) || (is_most(survey, traits->epochs) && traits->rises))
        return (struct heading){.role = ROLE_TIME, .rank = RANK_BY_VALUE};
    if (is_most(survey, traits->in_seconds) && traits->rises)
        return (struct heading){.role = ROLE_TIME, .rank = RANK_BY_UNIT};
    if (survey_names_gpus(survey, column) && (!survey->sample->header.count || traits->texts))
        return (struct heading){.role = ROLE_GPU, .rank = !!traits->texts};
    return (struct heading){0};
}

/* A limit is in whole watts, stays the same for each GPU, and is not far below any reading. */
static bool is_limit(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];
    bool is_fixed = traits->period == 1;

    for (int other = 0; other < survey->width && traits->period; other++) {
        const struct column_traits *theirs = &survey->traits[other];

        is_fixed |= survey_names_gpus(survey, other) && theirs->period % traits->period == 0;
        if (theirs->in_watts && !theirs->period && theirs->most > 1.5 * traits->most)
            return false;
    }
    return is_fixed && traits->least == floor(traits->least) && traits->least > 0;
}

/* In printed lines, the word before a value may say what it is: "CPU: 62 W  GPU: 250 W". */
static struct heading read_without_header(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];
    bool has_label = column > 0 && survey->sample->dialect.delimiter == ' ' && traits->numbers &&
                     traits[-1].texts && traits[-1].distinct == 1;
    const char *label = has_label ? sample_cell(survey->sample, 0, column - 1) : "";
    struct heading heading = heading_read(label, traits->in_watts);

    if (heading.role != ROLE_POWER)
        return (struct heading){.role = heading.role == ROLE_OTHER ? ROLE_OTHER : ROLE_NONE};
    heading.numbered = heading.of_gpu && strpbrk(label, "0123456789");
    heading.rank = 2 * !is_limit(survey, column) + heading.of_gpu;
    return heading;
}

/* A unit may stand in a row under the header, and a dashboard's series may begin late. */
static struct heading read_heading(const struct survey *survey, int column, bool has_legends)
{
    const struct column_traits *traits = &survey->traits[column];
    const char *text = heading_of(survey, column);
    struct heading heading = heading_read(text, traits->in_watts);

    if (!survey->sample->header.count)
        return read_without_header(survey, column);
    if (has_legends && *text && traits->missing == survey->sample->rows &&
        (heading.role == ROLE_NONE || heading.role == ROLE_BARE))
        heading = heading_read(text, true);
    if (!heading.unit)
        heading.unit = heading_read(record_cell(&survey->sample->units, column), false).unit;
    if (heading.role == ROLE_DATE && traits->timestamps)
        heading.role = ROLE_TIME;
    return heading;
}

/* Gives a role to the columns that an option names, above any that a heading suggests. */
static bool apply_option(struct survey *survey, enum log_option option, const char *name,
                         enum role role, struct error *error)
{
    bool found = false;

    for (int column = 0; column < survey->width; column++) {
        struct heading *heading = &survey->headings[column];

        if (!column_is_named(name, heading_of(survey, column), column))
            continue;
        if (heading->rank == RANK_NAMED && heading->role != role)
            return refuse(error, "column %d is named by two options", column + 1);
        *heading = heading->role == role ? *heading : (struct heading){.role = role};
        heading->rank = RANK_NAMED;
        found = survey->reader->options->used[option] = true;
    }
    if (!found)
        layout_doubt(survey->layout, "there is no column \"%.60s\"", name);
    return layout_is_settled(survey->layout, error);
}

static bool apply_options(struct survey *survey, struct error *error)
{
    const struct log_options *options = survey->reader->options;
    const struct name_list *gpus = &options->gpu_columns;
    bool ok = gpus->count <= 2 || refuse(error, "--gpu-column can be given only twice");

    for (int i = 0; ok && i < options->power_columns.count; i++)
        ok = apply_option(survey, LOG_POWER_COLUMN, options->power_columns.items[i], ROLE_POWER,
                          error);
    for (int i = 0; ok && i < gpus->count; i++)
        ok = apply_option(survey, LOG_GPU_COLUMN, gpus->items[i],
                          i + 1 < gpus->count ? ROLE_HOST : ROLE_GPU, error);
    return ok &&
           (!options->time_column.count ||
            apply_option(survey, LOG_TIME_COLUMN, *options->time_column.items, ROLE_TIME, error)) &&
           (!options->phase_column.count ||
            apply_option(survey, LOG_PHASE_COLUMN, *options->phase_column.items, ROLE_PHASE,
                         error));
}

bool survey_columns(struct survey *survey, struct error *error)
{
    bool has_legends = false;

    for (int column = 0; column < survey->width; column++) {
        survey->traits[column] = sample_traits(survey->sample, column);
        has_legends |=
            heading_read(heading_of(survey, column), survey->traits[column].in_watts).is_legend;
    }
    for (int column = 0; column < survey->width; column++) {
        struct heading heading = read_heading(survey, column, has_legends);
        survey->headings[column] =
            heading.role == ROLE_NONE ? role_from_values(survey, column) : heading;
    }
    return apply_options(survey, error);
}

/* An "index" may number the rows, a "device" may be "cuda", and a "gpu" may be its utilisation. */
static bool tells_gpus_apart(const struct survey *survey, int column)
{
    const struct column_traits *traits = &survey->traits[column];
    const char *first = sample_cell(survey->sample, 0, column);
    int rows = survey->sample->rows, rank = survey->headings[column].rank;

    if (text_starts_with(first, "MIG-") || traits->missing == rows || traits->timestamps)
        return false;
    if (survey_names_gpus(survey, column) || rank >= RANK_GPU_ID)
        return true;
    if (survey->reader->options->gpus)
        return false;
    if (traits->distinct == 1) /* "0" or "card0", but not "A100" */
        return strspn(first + strcspn(first, DIGITS), DIGITS) == 1;
    if (traits->texts) /* a fleet has more GPUs than the sample has rows */
        return traits->distinct < rows || (rows == SAMPLE_ROWS_MAX && rank == RANK_GPU);
    if (traits->wholes < traits->numbers || (traits->distinct == rows && rows < SAMPLE_ROWS_MAX))
        return false;
    if (traits->most < GPUS_IN_MACHINE_MAX)
        return traits->changes < traits->distinct || traits->period == traits->distinct ||
               ((traits->even || 2 * traits->changes > rows) &&
                (traits->falls - 2) * traits->distinct < 1.5 * traits->changes);
    /* So many GPUs are numbered from 0 without a gap, and never under a bare "index" or "id". */
    return traits->even && traits->distinct == traits->most + 1 &&
           (rank == RANK_GPU || (rank != RANK_INDEX && traits->distinct < rows));
}

bool survey_can_fill(const struct survey *survey, int column, enum role role)
{
    const struct column_traits *traits = &survey->traits[column];
    const int *columns = survey->layout->column;

    if (survey->headings[column].role != role)
        return false;
    if (survey->headings[column].rank == RANK_NAMED)
        return true;
    if (role == ROLE_GPU)
        return tells_gpus_apart(survey, column);
    if (role == ROLE_HOST) /* one host's rows may still be of several GPUs */
        return columns[ROLE_GPU] >= 0 || traits->changes;
    if (role == ROLE_TIME)
        return traits->timestamps || traits->epochs ||
               (traits->numbers &&
                sample_is_ordered(survey->sample, column, columns[ROLE_GPU], columns[ROLE_HOST]));
    return role < ROLE_POWER || traits->numbers || traits->missing == survey->sample->rows;
}

/* Values outweigh a heading: a time that moves more, a GPU that changes, power that is there. */
bool survey_is_better(const struct survey *survey, int column, int other)
{
    const struct heading *ours = &survey->headings[column], *theirs = &survey->headings[other];
    const struct column_traits *a = &survey->traits[column], *b = &survey->traits[other];
    int order = 0;

    if (ours->role == ROLE_TIME &&
        max_int(a->changes, b->changes) > 2 * min_int(a->changes, b->changes))
        order = a->changes - b->changes;
    else if (ours->role == ROLE_TIME)
        order = (a->timestamps ? 1 + a->fine : 0) - (b->timestamps ? 1 + b->fine : 0);
    else if (ours->role == ROLE_GPU)
        order = !!a->changes - !!b->changes;
    else if (ours->role >= ROLE_POWER)
        order = !!a->numbers - !!b->numbers;
    return order && max_int(ours->rank, theirs->rank) < RANK_NAMED ? order > 0
                                                                   : ours->rank > theirs->rank;
}

int survey_find_best(const struct survey *survey, enum role role, int except)
{
    int best = -1;

    for (int column = 0; column < survey->width; column++)
        if (column != except && survey_can_fill(survey, column, role) &&
            (best < 0 || survey_is_better(survey, column, best)))
            best = column;
    return best;
}
