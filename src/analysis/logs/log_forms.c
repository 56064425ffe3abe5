#include "analysis/logs/log_forms.h"

#include "analysis/codecarbon.h"
#include "analysis/logs/gpu_splitter.h"
#include "analysis/logs/log_sample.h"
#include "analysis/traces/trace_file.h"

#define LOG_WITH_SMI "log with nvidia-smi --query-gpu=timestamp,index,power.draw --format=csv -l 1"
#define EXPORT_FROM_NSYS "export it with " NSYS_EXPORT
#define TRACE_WITH_NSYS "record with nsys profile, and then run " NSYS_EXPORT

enum { EXAMINED_GPUS = 8, FEW_READINGS = 10 };

#define GPU_LEAST_PEAK_W 1

static bool is_xplane(const struct stream *stream)
{
    bool is_protobuf = *stream->at == '\n' && strpbrk(stream->at, "\x08\x12\x1a");

    return strstr(stream->path, ".xplane.pb") || (is_protobuf && strstr(stream->at, "/host:"));
}

/* Its table of processes may hold the command, but not the heading. */
static bool is_smi_csv(const struct stream *stream)
{
    const char *heading = strstr(stream->at, "power.draw");

    while (heading && !text_starts_with(heading + strcspn(heading, " \n"), " [W]"))
        heading = strstr(heading + 1, "power.draw");
    return heading;
}

static bool is_power_table(const struct stream *stream)
{
    return sample_is_power_table(stream->at);
}

static const struct file_form own_form = {"a run's power.csv", HOLDS_READINGS, log_own_recognise,
                                          .read = log_own_read};

#define SMI_XML \
    "nvidia-smi -q -x", HOLDS_READINGS, .marks = {"<nvidia_smi_log>"}, .read = log_smi_xml_read
#define SMI_QUERY                                                               \
    "nvidia-smi -q", HOLDS_READINGS, .marks = {"Attached GPUs", "Timestamp  "}, \
        .read = log_smi_query_read
#define SMI_TABLE \
    "nvidia-smi's table", HOLDS_READINGS, .marks = {"| NVIDIA-SMI "}, .read = log_smi_table_read

/* The first that fits is the file's. */
static const struct file_form forms[] = {
    {"a profile of JAX or TensorFlow", UNREADABLE, is_xplane, .advice = TRACE_WITH_NSYS},
    {"a report of Nsight Systems", UNREADABLE, .marks = {"NVIDIA Tegra Profiler Report"},
     .advice = EXPORT_FROM_NSYS},
    {"an SQLite database", UNREADABLE, .marks = {"SQLite format 3"},
     .advice = "export a table as CSV, or if it is from Nsight Systems run " NSYS_EXPORT},
    {"a run file of Weights & Biases", UNREADABLE, .marks = {":W&B\xe1\xbe"},
     .advice = "export the chart of GPU power in watts as CSV"},
    {"an event file of TensorBoard", UNREADABLE, .marks = {"brain.Event:"},
     .advice = "download the chart of power as CSV"},
    {"CodeCarbon's table of whole runs", HOLDS_RUNS, .recognise = codecarbon_recognise},
    {"a profiler trace", HOLDS_TRACE, .recognise = trace_recognise},
    {"a summary of Nsight Systems in columns", UNREADABLE, .marks = {"Time (%)  ", "Total Time"},
     .advice = EXPORT_FROM_NSYS},
    {"a summary of Nsight Systems in columns", UNREADABLE, .marks = {"Time(%)  ", "Total Time"},
     .advice = EXPORT_FROM_NSYS},
    {"a summary of nvprof", UNREADABLE, .marks = {"== Profiling result:"},
     .advice = TRACE_WITH_NSYS},

    {"a reply of Prometheus", HOLDS_READINGS, log_prometheus_recognise,
     .read = log_prometheus_read},
    {"JSON", HOLDS_READINGS, log_json_recognise, .read = log_json_read},
    {"the screen of nvitop", UNREADABLE, .marks = {"NVITOP ", "Pwr:Usage"}, .advice = LOG_WITH_SMI},

    /* A job may print a snapshot before and after its real log, so only a third one decides. */
    {SMI_XML, .repeats = 2},
    {SMI_QUERY, .repeats = 2},
    {SMI_TABLE, .repeats = 2},
    {"the output of dmon", HOLDS_READINGS, log_dmon_recognise, .read = log_dmon_read},
    {"nvidia-smi --query-gpu", HOLDS_READINGS, is_smi_csv, .read = log_table_read},
    {"saved scrapes", HOLDS_READINGS, log_scrapes_recognise, .read = log_scrapes_read},
    {"a table", HOLDS_READINGS, is_power_table, .read = log_table_read},
    {SMI_XML},
    {SMI_QUERY},
    {SMI_TABLE},

    {"the screen of rocm-smi", UNREADABLE, .marks = {"ROCm System Management Interface"},
     .advice = "log with amd-smi monitor --power-usage --watch 1 --csv"},
    {"the output of tegrastats", UNREADABLE, .marks = {"GR3D_FREQ", "(lfb "},
     .advice = "make a table of the times and the GPU's rail, in mW"},
    {"the output of powermetrics", UNREADABLE, .marks = {"*** Sampled system activity"},
     .advice = "make a table of the times and the lines of GPU Power"},
    {"a log of CodeCarbon's messages", UNREADABLE, .marks = {"[codecarbon INFO"},
     .advice = "give its emissions.csv"},
    {"a table", HOLDS_READINGS, .marks = {""}, .read = log_table_read},
};

static bool fits(const struct file_form *form, const struct stream *stream)
{
    if (form->recognise)
        return form->recognise(stream);

    const char *mark = strstr(stream->at, form->marks[0]);
    for (int i = 0; mark && i < form->repeats; i++)
        mark = strstr(mark + 1, form->marks[0]);
    return mark && (!form->marks[1] || strstr(stream->at, form->marks[1]));
}

const struct file_form *form_open(struct stream *stream, const char *path, struct error *error)
{
    bool opened = stream_open(stream, path, error);
    const struct file_form *form = forms;

    if (!opened && !stream->binary)
        return NULL;
    if (opened && fits(&own_form, stream))
        return &own_form;
    while (!fits(form, stream))
        form++;
    if (form->content == UNREADABLE)
        error_set(error, true, "%s: is %s, which cannot be read (%s)", path, form->name,
                  form->advice);
    return opened && form->content != UNREADABLE ? form : NULL;
}

bool log_merge(const char *path, struct recording *part, struct warnings *notes,
               struct recording *recording, struct warnings *warnings, struct error *error)
{
    if (!recording_tidy(part, notes, error))
        return false;
    if (part->gpus.count == 0)
        return refuse(error, "%s: there are no power readings", path);
    for (int i = 0; i < notes->count; i++)
        warn(warnings, "%s: %s", path, notes->text[i]);
    return recording_merge(recording, part, path, error);
}

/* Readings can share a time because the clock shows only seconds, or in a spreadsheet minutes. */
static bool check_spacing(const struct log_reader *reader, const char *name,
                          const struct track *track, struct error *error)
{
    double interval_s = track_interval_s(track);
    bool clashes = 10 * track->clashes > track->count;
    bool is_told = reader->options->gpu_columns.count || reader->options->gpus ||
                   text_starts_with(name, "GPU-");

    if ((clashes && interval_s > 1.5 && (interval_s != 60 || !reader->is_table)) ||
        (!is_told && track_count_bursts(track) > 1))
        return refuse(
            error,
            "GPU \"%.60s\" has several readings in each round, as if of several machines (%s)",
            name,
            reader->is_table ? "give each its own file, or name the host's column and then the "
                               "GPU's with --gpu-column"
                             : "give each its own file");
    if (clashes)
        warn(reader->warnings, "many readings of one GPU share a time, and only the last of those "
                               "counts (if they are of several machines, give each its own file)");
    if (reader->stamps && track->count < FEW_READINGS && interval_s > (track->count > 2 ? 600 : 60))
        return refuse(error, "%ld snapshots, %.0f s apart, are too few to give an energy (%s)",
                      track->count, interval_s, LOG_WITH_SMI);
    return true;
}

/* Whether another tool's readings, taken together, could be those of GPUs. */
static bool check_readings(const struct log_reader *reader, const struct file_form *form,
                           struct error *error)
{
    const struct recording *part = reader->recording;
    double most_w = NAN;
    long longest = 0;

    for (int gpu = 0; gpu < part->gpus.count; gpu++) {
        const struct track *track = &part->tracks[gpu];

        if (gpu < EXAMINED_GPUS && !check_spacing(reader, part->gpus.items[gpu], track, error))
            return false;
        for (long at = 0; at < track->count && !(most_w >= GPU_LEAST_PEAK_W); at++)
            most_w = fmax(most_w, track->samples[at].power_w);
        longest = track->count > longest ? track->count : longest;
    }
    if (longest == 0)
        return refuse(error, "is read as %s, but %s", form->name,
                      reader->readings ? "every power reading is missing, as when a GPU gives N/A"
                                       : "has no readings of a GPU's power");
    if (longest == 1 && reader->stamps < 2 && !reader->used_interval &&
        form->read != log_table_read)
        return refuse(error, "is read as %s, but has only one snapshot, and so no energy (%s)",
                      form->name, LOG_WITH_SMI);
    if (most_w == 0)
        return refuse(error, "every reading is 0 W, so the sensor gave no power");
    reader->options->used[LOG_POWER_UNIT] |= most_w < GPU_LEAST_PEAK_W;
    return most_w >= GPU_LEAST_PEAK_W || reader->options->power_unit ||
           refuse(error,
                  "no reading is above %.3g W, which is too little for a GPU (correct or confirm "
                  "the unit with --power-unit)",
                  most_w);
}

bool log_read(struct stream *stream, const struct file_form *form, struct log_options *options,
              struct recording *recording, struct warnings *warnings, struct error *error)
{
    SCRATCH(arena);
    struct recording part __attribute__((cleanup(recording_free))) = {0};
    struct warnings notes = {0};
    struct log_reader reader = {stream, options, &part, &notes, .arena = &arena};

    if (!form->read)
        return refuse(error, "%s: is %s, and not a log of power over time", stream->path,
                      form->name);
    if (!log_begin(&reader, error) || !form->read(&reader, error) || !log_finish(&reader, error))
        return false;
    if (form != &own_form && !check_readings(&reader, form, error))
        return fail_at(error, "%s", stream->path);
    if (stream->flaw)
        warn(&notes, "%s", stream->flaw);
    return log_merge(stream->path, &part, &notes, recording, warnings, error);
}

bool log_read_file(const char *path, struct log_options *options, struct recording *recording,
                   struct warnings *warnings, struct error *error)
{
    struct stream stream __attribute__((cleanup(stream_close)));
    const struct file_form *form = form_open(&stream, path, error);

    return form && log_read(&stream, form, options, recording, warnings, error);
}

bool log_read_own(const char *path, struct recording *recording, struct warnings *warnings,
                  struct error *error)
{
    struct stream stream __attribute__((cleanup(stream_close)));
    struct log_options none = {0};

    return stream_open(&stream, path, error) &&
           log_read(&stream, &own_form, &none, recording, warnings, error);
}
