#include "plan/files/kernel_files.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "analysis/traces/trace_file.h"
#include "base/quantity.h"
#include "base/text.h"
#include "plan/files/op_columns.h"
#include "tables/source.h"

enum { TABLE_CELLS_MAX = 1 << 24 };

enum { KERNEL, CORE_CLOCK, MEMORY_CLOCK, TIME, ENERGY, VERSION };

static const struct column columns[] = {
    {.name = "kernel", .aliases = " name ", .text = true},
    {.name = "core",
     .aliases = " frequency freq clock sm ",
     .dimension = MEGAHERTZ,
     .positive = true},
    {.name = "memory", .aliases = " mem ", .dimension = MEGAHERTZ, .positive = true},
    COLUMN_TIME,
    COLUMN_ENERGY,
    COLUMN_VERSION,
};

static int highest_first(const void *a, const void *b)
{
    const struct clock_pair *x = a, *y = b;

    return x->memory_mhz == y->memory_mhz ? COMPARE(y->core_mhz, x->core_mhz)
                                          : COMPARE(y->memory_mhz, x->memory_mhz);
}

static struct clock_pair clocks_of(const struct table *table, int row)
{
    return (struct clock_pair){table_int(table, row, CORE_CLOCK),
                               table_int(table, row, MEMORY_CLOCK)};
}

static const struct clock_pair *find_clocks(const struct clock_pair *list, int count,
                                            struct clock_pair clocks)
{
    return bsearch(&clocks, list, count, sizeof *list, highest_first);
}

static bool list_clocks(const struct table *table, struct clock_pair *list, int *count,
                        struct error *error)
{
    *count = 0;
    for (int row = 0; row < table->rows; row++) {
        if (find_clocks(list, *count, clocks_of(table, row)))
            continue;
        if (*count == CLOCK_PAIRS_MAX)
            return table_refuse(
                table, row, error,
                "there are over %d pairs of clocks (write those that were set, not those observed)",
                CLOCK_PAIRS_MAX);
        list[(*count)++] = clocks_of(table, row);
        qsort(list, *count, sizeof *list, highest_first);
    }
    return true;
}

bool kernel_table_read(const char *path, struct arena *arena, struct kernel_catalogue *catalogue,
                       struct error *error)
{
    SCRATCH(scratch);
    struct clock_pair clocks[CLOCK_PAIRS_MAX];
    struct names *names = &catalogue->names;
    struct table table;
    int settings;

    *catalogue = (struct kernel_catalogue){.path = path};
    if (!table_read(path, columns, COUNT_OF(columns), &scratch, &table, error) ||
        !table_check_version(&table, VERSION, KERNEL_TABLE_VERSION, error) ||
        !list_clocks(&table, clocks, &settings, error))
        return false;

    int *kernels = NEW(&scratch, int, table.rows);
    if (!kernels)
        return fail_memory(error);
    for (int row = 0; row < table.rows; row++) {
        kernels[row] = names_add(names, table_text(&table, row, KERNEL));
        if (kernels[row] < 0)
            return fail_memory(error);
    }
    if ((double)names->count * settings > TABLE_CELLS_MAX)
        return refuse(error, "%s: %d kernels at %d pairs of clocks are too many", path,
                      names->count, settings);
    if (!kernel_table_create(names->count, clocks, settings, arena, &catalogue->table, error))
        return false;

    for (int row = 0; row < table.rows; row++) {
        struct clock_pair pair = clocks_of(&table, row);
        struct cost *cost = &kernel_costs(
            &catalogue->table, kernels[row])[find_clocks(clocks, settings, pair) - clocks];
        if (isfinite(cost->time_s))
            return table_refuse(&table, row, error,
                                "\"%.100s\" is listed twice at %d and %d MHz (keep one row)",
                                names->items[kernels[row]], pair.core_mhz, pair.memory_mhz);
        *cost = (struct cost){table_value(&table, row, TIME), table_value(&table, row, ENERGY)};
    }
    return true;
}

enum { SEQUENCE_MIB_MAX = 1024 };

struct listing {
    const struct kernel_catalogue *catalogue;
    int *kernels, count;
    struct pass_marks passes;
};

static bool add_launch(struct listing *listing, int kernel, const char *name, struct error *error)
{
    const struct kernel_catalogue *catalogue = listing->catalogue;
    struct clock_pair top = catalogue->table.clocks[TOP_SETTING];

    if (kernel < 0)
        return refuse(error, "the kernel \"%.200s\" is not in %s", name, catalogue->path);
    if (isinf(kernel_costs(&catalogue->table, kernel)[TOP_SETTING].time_s))
        return refuse(
            error, "%s lacks \"%.200s\" at the top clocks, %d and %d MHz, which are the baseline",
            catalogue->path, name, top.core_mhz, top.memory_mhz);
    if (listing->count == LAUNCHES_MAX)
        return refuse(error, "there are over %d launches (give one step)", LAUNCHES_MAX);
    listing->kernels[listing->count++] = kernel;
    return true;
}

/* Takes "forward" or "forward 3". */
static bool parse_mark(char *text, struct op *op, struct error *error)
{
    char *rest = text_trim(text);
    const char *name = strsep(&rest, " ");
    double stage = 0;
    struct error unused;

    *op = (struct op){0};
    while (op->pass < PASS_COUNT && strcasecmp(name, pass_names[op->pass]) != 0)
        op->pass++;
    if (op->pass == PASS_COUNT ||
        (rest && !quantity_parse(text_trim(rest), WHOLE, &stage, &unused)) || stage >= STAGES_MAX)
        return refuse(error,
                      "this is not a pass (write [forward], or [backward 3] with its stage)");
    op->stage = (int)stage;
    return true;
}

static bool close_pass(struct listing *listing, struct error *error)
{
    struct pass_marks *passes = &listing->passes;

    if (passes->count == 0)
        return true;
    passes->ends[passes->count - 1] = listing->count;
    return listing->count > (passes->count > 1 ? passes->ends[passes->count - 2] : 0) ||
           refuse(error, "the pass before this has no kernels");
}

static bool take_line(struct listing *listing, char *line, struct error *error)
{
    size_t length = strlen(line);

    text_make_printable(line);
    if (length > NAME_MAX_BYTES)
        line[NAME_MAX_BYTES] = '\0';

    int kernel = names_find(&listing->catalogue->names, line);
    if (kernel < 0 && (length == 0 || *line == '#'))
        return true;
    if (kernel >= 0 || *line != '[' || line[length - 1] != ']')
        return add_launch(listing, kernel, line, error);
    if (listing->count && !listing->passes.count)
        return refuse(error, "the kernels before this are in no pass (mark them too)");
    line[length - 1] = '\0';
    return close_pass(listing, error) &&
           parse_mark(line + 1, &listing->passes.ops[listing->passes.count++], error);
}

static bool read_list(struct stream *stream, struct arena *arena, struct listing *listing,
                      struct error *error)
{
    SCRATCH(scratch);
    int lines = 1, marks = 1;
    char *rest;

    if (!source_drain(stream, SEQUENCE_MIB_MAX, &scratch, &rest, error))
        return false;
    for (const char *at = rest; *at; at++) {
        lines += *at == '\n';
        marks += *at == '[';
    }
    listing->kernels = NEW(arena, int, lines);
    listing->passes = (struct pass_marks){0, NEW(arena, int, marks), NEW(arena, struct op, marks)};
    if (arena->failed)
        return fail_memory(error);

    bool ok = true;
    for (lines = 0; ok && rest; lines++)
        ok = take_line(listing, text_trim(strsep(&rest, "\n")), error) &&
             (rest || close_pass(listing, error));
    return ok || fail_at(error, "%s:%d", stream->path, lines);
}

static int find_busiest_gpu(const struct trace *trace)
{
    long launches[TRACE_GPUS_MAX + 1] = {0};
    int busiest = 0;

    for (long i = 0; i < trace->count; i++)
        launches[trace->activities[i].gpu] += trace->activities[i].kernel != COPY;
    for (int gpu = 0; gpu < COUNT_OF(launches); gpu++)
        busiest = launches[gpu] > launches[busiest] ? gpu : busiest;
    return busiest;
}

static bool list_trace(const struct trace *trace, struct arena *arena, struct listing *listing,
                       struct warnings *warnings, struct error *error)
{
    int gpu = find_busiest_gpu(trace);

    if (trace_is_summary(trace))
        return refuse(error,
                      "it has only totals, and no order of launches (export the whole trace)");
    if (trace->gpus.count > 1)
        warn(warnings, "%s has %d GPUs, and only the one with most launches is planned",
             trace->path, trace->gpus.count);
    listing->kernels = NEW(arena, int, trace->count);
    if (!listing->kernels)
        return fail_memory(error);
    for (const struct activity *at = trace->activities; at < trace->activities + trace->count;
         at++) {
        const char *name =
            at->kernel != COPY && at->gpu == gpu ? trace->kernels.items[at->kernel] : NULL;
        if (name && !add_launch(listing, names_find(&listing->catalogue->names, name), name, error))
            return false;
    }
    return true;
}

static bool read_trace(struct stream *stream, struct arena *arena, struct listing *listing,
                       struct warnings *warnings, struct error *error)
{
    struct trace trace;
    bool ok =
        trace_read(stream, &trace, warnings, error) &&
        (list_trace(&trace, arena, listing, warnings, error) || fail_at(error, "%s", stream->path));

    trace_free(&trace);
    return ok;
}

/* A list may start with a bracket too, as JSON does. */
static bool is_trace(const struct stream *stream)
{
    const char *start = stream->at + strspn(stream->at, " \t\n");

    return trace_recognise(stream) && (*start != '[' || strchr("{ \t\n", start[1]));
}

bool sequence_read(const char *path, const struct kernel_catalogue *catalogue, struct arena *arena,
                   struct sequence *sequence, struct pass_marks *passes, struct warnings *warnings,
                   struct error *error)
{
    struct listing listing = {.catalogue = catalogue};
    struct stream stream;
    bool ok = stream_open(&stream, path, error) &&
              (is_trace(&stream) ? read_trace(&stream, arena, &listing, warnings, error)
                                 : read_list(&stream, arena, &listing, error));

    stream_close(&stream);
    if (!ok)
        return false;
    if (listing.count == 0)
        return refuse(error, "%s lists no kernels (write one name a line)", path);
    sequence->table = &catalogue->table;
    sequence->kernels = listing.kernels;
    sequence->count = listing.count;
    *passes = listing.passes.count ? listing.passes
                                   : (struct pass_marks){1, CLONE(arena, &listing.count, 1), NULL};
    return !arena->failed || fail_memory(error);
}
