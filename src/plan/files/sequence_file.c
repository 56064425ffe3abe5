#include "plan/files/kernel_files.h"

#include <math.h>
#include <strings.h>

#include "analysis/traces/trace_file.h"
#include "base/quantity.h"
#include "base/text.h"
#include "tables/source.h"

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
    if (!ok)
        error_prefix(error, "%s:%d", stream->path, lines);
    return ok;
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
    bool read = trace_read(stream, &trace, warnings, error);
    bool listed = read && list_trace(&trace, arena, listing, warnings, error);

    if (read && !listed)
        error_prefix(error, "%s", stream->path);
    trace_free(&trace);
    return listed;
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
