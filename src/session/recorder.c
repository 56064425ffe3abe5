#include "session/recorder.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/recording.h"
#include "analysis/runs/event_file.h"
#include "base/text.h"

#define DRIVER_PATIENCE_S 5
#define LEAST_LIVE_SPAN_S 1
#define FRESH_S 1.5
#define OTHER_PHASES "(other)"

static void record_at(struct recorder *recorder, double at_s, struct event event)
{
    event.time_s = at_s + recorder->sensor_group.epoch_s;
    if (event_totals_add(&recorder->event_totals, &event))
        event_write(recorder->events, &event);
    recorder->observer.hear_event(recorder->observer.self, &event);
}

static void record(struct recorder *recorder, struct event event)
{
    record_at(recorder, recorder->now_s, event);
}

void recorder_warn(struct recorder *recorder, const char *subject, const char *text)
{
    struct warnings *warnings = &recorder->warnings;
    int count = warnings->count;
    char line[2 * MESSAGE_SIZE];

    warn(warnings, "%s%s%s", subject ? subject : "", subject ? ": " : "", text);
    if (warnings->count == count)
        return;
    text_make_printable(warnings->text[count]);
    record(recorder, (struct event){EVENT_WARNING, .text = warnings->text[count]});
    text_format(line, sizeof line, "warning: %s", warnings->text[count]);
    recorder->say(line);
}

static void add_gpu(struct recorder *recorder, const char *name)
{
    struct sensor *sensor =
        recorder->gpu_count < VISIBLE_GPUS_MAX ? calloc(1, sizeof *sensor) : NULL;

    if (!sensor)
        return;
    sensor_init(sensor, &recorder->sensor_group, name, recorder->now_s);
    recorder->gpus[recorder->gpu_count++].sensor = sensor;
}

/* CUDA writes a UUID without its "GPU-". Returns -1 for one that has no sensor. */
static int find_gpu(const struct recorder *recorder, const char *uuid)
{
    for (int gpu = 0; *uuid && gpu < recorder->gpu_count; gpu++) {
        struct sensor *sensor = recorder->gpus[gpu].sensor;
        if (strstr(sensor_status(sensor).uuid, uuid) || strstr(sensor->name, uuid))
            return gpu;
    }
    return -1;
}

void recorder_open(struct recorder *recorder, const struct recorder_options *options,
                   const struct visible_gpus *gpus, double now_s)
{
    recorder->sensor_group = (struct sensor_group){
        .file = options->power,
        .epoch_s = options->epoch_s,
        .poll_s = options->poll_s > 0 ? lesser(options->poll_s, options->interval_s)
                                      : options->interval_s,
        .interval_s = options->interval_s,
        .reads_ranges = options->reads_ranges,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    recorder->events = options->events;
    recorder->say = options->say;
    recorder->quiet = options->quiet;
    recorder->observer = options->observer;
    recorder->now_s = now_s;
    recorder->stepping_rank = -1;
    for (int i = 0; i < gpus->count; i++)
        add_gpu(recorder, gpus->names[i]);
}

static struct caller *find_caller(struct recorder *recorder, const struct link *link)
{
    for (int i = 0; i < recorder->caller_count; i++)
        if (recorder->callers[i].link == link)
            return &recorder->callers[i];
    return NULL;
}

/* Adds a caller that is new. Returns NULL if there is no room. */
static struct caller *get_caller(struct recorder *recorder, const struct link *link)
{
    struct caller *caller = find_caller(recorder, link);

    if (caller)
        return caller;
    caller = find_caller(recorder, NULL);
    if (!caller && recorder->caller_count < CONNECTIONS_MAX)
        caller = &recorder->callers[recorder->caller_count++];
    if (caller)
        *caller =
            (struct caller){.link = link, .process = ++recorder->processes, .rank = -1, .gpu = -1};
    return caller;
}

void recorder_label(struct recorder *recorder, const struct link *link, const char *key,
                    const char *value)
{
    const struct caller *caller = link ? get_caller(recorder, link) : NULL;
    int process = caller ? caller->process : 0;
    char texts[2][MESSAGE_SIZE];

    if (link && !caller)
        return;
    TEXT_COPY(texts[0], key);
    TEXT_COPY(texts[1], value);
    text_make_printable(texts[0]);
    text_make_printable(texts[1]);
    record(recorder,
           (struct event){EVENT_LABEL, .source = process, .key = texts[0], .text = texts[1]});
    if (*value && !*job_label(&recorder->event_totals, texts[0]))
        recorder_warn(recorder, "a label is left out",
                      "there are too many, or its key is too long");
}

/* A GPU is in the latest open phase of its own processes; or if none marks any, of all others. */
static const char *phase_of(const struct recorder *recorder, int gpu)
{
    const struct caller *own = NULL, *any = NULL;
    bool marked = false;

    for (const struct caller *caller = recorder->callers;
         caller < recorder->callers + recorder->caller_count; caller++) {
        marked |= caller->phase_turn && caller->gpu == gpu;
        if (caller->phase && (!any || caller->phase_turn > any->phase_turn))
            any = caller;
        if (caller->phase && caller->gpu == gpu && (!own || caller->phase_turn > own->phase_turn))
            own = caller;
    }
    const struct caller *chosen = marked ? own : any;
    return chosen ? chosen->phase : NULL;
}

static void deal_phases(struct recorder *recorder)
{
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++)
        recorder->gpus[gpu].sensor->phase = phase_of(recorder, gpu);
}

static const char *keep_phase(struct recorder *recorder, const char *name)
{
    struct names *phases = &recorder->phases;
    char cell[PHASE_CELL_SIZE];

    phase_cell(name, cell);
    if (names_find(phases, cell) < 0 && phases->count >= PHASES_MAX - 1) {
        recorder_warn(recorder, "there are too many phases",
                      "new ones count as " OTHER_PHASES " (leave step numbers out of their names)");
        phase_cell(OTHER_PHASES, cell);
    }
    int at = names_add(phases, cell);
    return at < 0 ? NULL : phases->items[at];
}

static bool is_overdue(const struct recorder *recorder, double waited_s)
{
    return waited_s > recorder->sensor_group.poll_s + DRIVER_PATIENCE_S;
}

struct job_totals recorder_read_totals(const struct recorder *recorder)
{
    const struct event_totals *events = &recorder->event_totals;
    struct job_totals now = {.now_s = recorder->now_s,
                             .rank_share = (double)events->local_ranks.count / events->ranks};

    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor_status status = sensor_status(recorder->gpus[gpu].sensor);
        if (status.state == SENSOR_SPARE)
            continue;
        now.used_j += status.used_j + fmax(status.power_w, 0) * (now.now_s - status.read_s);
        now.gaps += status.gaps;
        if (status.state != SENSOR_RUNNING || is_overdue(recorder, now.now_s - status.read_s))
            now.used_j = NAN;
    }
    return now;
}

struct job_power recorder_read_power(struct recorder *recorder, double now_s)
{
    struct job_power total = {.now_s = now_s};

    recorder->now_s = now_s;
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor *sensor = recorder->gpus[gpu].sensor;
        struct sensor_status status = sensor_status(sensor);
        const char *phase = sensor->phase;
        if (status.state == SENSOR_SPARE)
            continue;
        total.power_w += now_s - status.fresh_s < FRESH_S ? status.power_w : NAN;
        total.age_s = greater(total.age_s, now_s - status.fresh_s);
        total.capped |= status.capped;
        total.generating |= phase && strstr(phase, ROLLOUT_PHASE);
    }
    return total;
}

/* Ranks count at almost one moment and in any order, so each one's rate is taken on its own. */
static double find_token_j(const struct recorder *recorder, const struct token_rate *counted)
{
    double least_s = greater(LEAST_LIVE_SPAN_S, 4 * recorder->sensor_group.poll_s),
           tokens_per_s = 0;

    if (token_rate_span_s(counted) < least_s || !job_owns_tokens(&recorder->event_totals))
        return NAN;
    for (int i = 0; i < recorder->caller_count; i++) {
        const struct token_rate *token_rate = &recorder->callers[i].token_rate;
        if (token_rate->latest.tokens > 0 &&
            token_rate->latest.totals.now_s > counted->older.totals.now_s)
            tokens_per_s += token_rate_tokens_per_s(token_rate);
    }
    return token_rate_power_w(counted) / tokens_per_s;
}

/* The live figure goes to the process that counted, and to any that never does. */
static void take_tokens(struct recorder *recorder, struct caller *caller, double tokens)
{
    record(recorder, (struct event){EVENT_TOKENS, .source = caller->process, .number = tokens});
    token_rate_add(&caller->token_rate, recorder_read_totals(recorder), tokens);

    double token_j = find_token_j(recorder, &caller->token_rate);
    for (const struct caller *other = recorder->callers;
         other < recorder->callers + recorder->caller_count; other++)
        if (other == caller ||
            (other->link && other->rank < 0 && other->token_rate.latest.tokens == 0))
            link_send(other->link, message_rate(token_j));
}

void recorder_note(struct recorder *recorder, const struct link *link, const struct note *note)
{
    struct caller *caller = get_caller(recorder, link);
    const char *phase = *note->phase ? keep_phase(recorder, note->phase) : NULL;

    if (!caller)
        return;
    if (caller->gpu < 0)
        caller->gpu = find_gpu(recorder, note->gpu);
    if (phase != caller->phase) {
        caller->phase = phase;
        caller->phase_turn = ++recorder->phase_turns;
        deal_phases(recorder);
    }
    if (note->spread && !recorder->event_totals.spread)
        record(recorder, (struct event){.kind = EVENT_OTHER_NODES});
    if (note->tokens > 0)
        take_tokens(recorder, caller, note->tokens);
}

static bool has_ranks(const struct recorder *recorder)
{
    for (int i = 0; i < recorder->caller_count; i++)
        if (recorder->callers[i].link && recorder->callers[i].rank >= 0)
            return true;
    return false;
}

/* A script may have chosen a GPU of its own, outside those that it was started with. */
void recorder_rank(struct recorder *recorder, const struct link *link, const struct hello *hello)
{
    struct caller *caller = get_caller(recorder, link);

    if (!caller || caller->rank >= 0)
        return;
    if (!has_ranks(recorder))
        recorder->stepping_rank = -1;
    caller->rank = hello->rank;
    record(recorder, (struct event){EVENT_RANK, .source = hello->rank, .number = hello->ranks});
    if (*hello->gpu.uuid && find_gpu(recorder, hello->gpu.uuid) < 0)
        add_gpu(recorder, hello->gpu.uuid);
}

void recorder_step(struct recorder *recorder, const struct link *link,
                   const struct step_report *report)
{
    const struct caller *caller = find_caller(recorder, link);

    if (!caller || caller->rank < 0)
        return;
    if (recorder->stepping_rank < 0)
        recorder->stepping_rank = caller->rank;
    if (recorder->stepping_rank == caller->rank)
        record_at(recorder, fmin(report->ended_s, recorder->now_s),
                  (struct event){EVENT_STEP, .number = report->time_s});
}

void recorder_rank_trouble(struct recorder *recorder, const char *text)
{
    if (!*recorder->rank_trouble.text)
        error_set(&recorder->rank_trouble, false, "%s", text);
}

void recorder_leave(struct recorder *recorder, const struct link *link)
{
    struct caller *caller = find_caller(recorder, link);

    if (caller)
        *caller = (struct caller){0};
    deal_phases(recorder);
}

/* A fault of the driver's befalls every GPU alike, and is one warning. */
static void check_gpu(struct recorder *recorder, struct recorded_gpu *gpu, bool silent)
{
    struct sensor_status status = sensor_status(gpu->sensor);
    bool polled = status.state == SENSOR_STARTING || status.state == SENSOR_RUNNING;
    int known = recorder->troubles.count;
    char text[MESSAGE_SIZE];

    if (polled &&
        (silent || is_overdue(recorder, wait_timer_waited_s(&recorder->wait_timer, status.read_s))))
        error_set(&status.trouble, false, "the NVIDIA driver is not answering for it");
    if (status.state == SENSOR_SPARE || (status.state == SENSOR_STARTING && !*status.trouble.text))
        return;
    text_make_printable(status.model);
    if (!gpu->announced)
        record(recorder, (struct event){EVENT_GPU, .text = status.model});
    gpu->announced = true;
    if (gpu->troubled || !*status.trouble.text)
        return;
    gpu->troubled = true;
    warn(&recorder->troubles, "%s", status.trouble.text);
    if (recorder->troubles.count == known)
        return;
    text_format(text, sizeof text, "%s%s: %s", *status.uuid ? "" : "GPU ",
                *status.uuid ? status.uuid : gpu->sensor->name, status.trouble.text);
    text_make_printable(text);
    if (recorder->quiet)
        record(recorder, (struct event){EVENT_WARNING, .text = text});
    else
        recorder_warn(recorder, NULL, text);
}

void recorder_give_up(struct recorder *recorder, int gpu, double now_s)
{
    recorder->now_s = now_s;
    check_gpu(recorder, &recorder->gpus[gpu], true);
}

void recorder_forecast(struct recorder *recorder, double saving)
{
    if (!isnan(saving))
        record(recorder, (struct event){EVENT_FORECAST, .number = saving});
}

void recorder_tend(struct recorder *recorder, double now_s)
{
    recorder->now_s = now_s;
    wait_timer_tick(&recorder->wait_timer, now_s);
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++)
        check_gpu(recorder, &recorder->gpus[gpu], false);
    if (fflush(recorder->sensor_group.file) != 0 || fflush(recorder->events) != 0)
        recorder_warn(recorder, "the run folder cannot be written", strerror(errno));
}

/* A rank meets the same faults as a sensor, so its word counts only if no sensor has had one. */
void recorder_finish(struct recorder *recorder, double now_s)
{
    if (*recorder->rank_trouble.text && recorder->troubles.count == 0)
        recorder_warn(recorder, "steps may be missing", recorder->rank_trouble.text);
    recorder_tend(recorder, now_s);
}

void recorder_free(struct recorder *recorder)
{
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++)
        free(recorder->gpus[gpu].sensor);
    names_free(&recorder->phases);
    names_free(&recorder->sensor_group.boards);
}
