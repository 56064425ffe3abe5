#include "rank/messages.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/message_fields.h"
#include "base/text.h"

static json_t *write_clocks(const int *mhz, int count)
{
    json_t *clocks = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(clocks, json_integer(mhz[i]));
    return clocks;
}

/* Keeps those that fall, up to `most`, and returns how many they are. */
static int read_clocks(const json_t *clocks, int *mhz, int most)
{
    int count = 0;

    for (size_t i = 0; i < json_array_size(clocks) && count < most; i++) {
        int next_mhz = (int)count_in(json_array_get(clocks, i), CLOCK_MAX_MHZ);
        if (next_mhz > 0 && (count == 0 || next_mhz < mhz[count - 1]))
            mhz[count++] = next_mhz;
    }
    return count;
}

json_t *message_hello(const struct hello *hello)
{
    const struct gpu_facts *gpu = &hello->gpu;
    char workload[24];

    text_format(workload, sizeof workload, "%" PRIx64, hello->workload);
    return message_make(MESSAGE_HELLO,
                        json_pack("{si si ss ss ss si so so sb}", "rank", hello->rank, "ranks",
                                  hello->ranks, "workload", workload, "gpu", gpu->uuid, "name",
                                  gpu->name, "limit_w", gpu->limit_w, "core_mhz",
                                  write_clocks(gpu->core_mhz, gpu->clock_count), "memory_mhz",
                                  write_clocks(gpu->memory_mhz, gpu->memory_count), "integrated",
                                  hello->integrated));
}

static void copy_printable(char text[static GPU_TEXT_SIZE], const json_t *value)
{
    text_format(text, GPU_TEXT_SIZE, "%s", json_is_string(value) ? json_string_value(value) : "");
    text_make_printable(text);
}

bool read_hello(const json_t *message, struct hello *hello)
{
    const char *workload = json_string_value(json_object_get(message, "workload"));
    struct gpu_facts *gpu = &hello->gpu;

    *hello = (struct hello){
        .rank = count_at(message, "rank", INT32_MAX),
        .ranks = count_at(message, "ranks", INT32_MAX),
        .workload = workload ? strtoull(workload, NULL, 16) : 0,
        .gpu.limit_w = count_at(message, "limit_w", INT32_MAX),
        .integrated = json_is_true(json_object_get(message, "integrated")),
    };
    copy_printable(gpu->uuid, json_object_get(message, "gpu"));
    copy_printable(gpu->name, json_object_get(message, "name"));
    gpu->clock_count =
        read_clocks(json_object_get(message, "core_mhz"), gpu->core_mhz, GPU_CLOCKS_MAX);
    gpu->memory_count =
        read_clocks(json_object_get(message, "memory_mhz"), gpu->memory_mhz, MEMORY_CLOCKS_MAX);
    return hello->rank >= 0 && hello->rank < hello->ranks;
}

bool op_list_add(struct op_list *list, struct op_entry entry)
{
    if (list->count == OPS_MAX)
        return false;
    if (list->count == list->capacity) {
        int capacity = 2 * list->capacity + 16;
        struct op_entry *items = reallocarray(list->items, (size_t)capacity, sizeof *items);
        if (!items)
            return false;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = entry;
    return true;
}

void op_list_free(struct op_list *list)
{
    free(list->items);
    *list = (struct op_list){0};
}

static json_t *write_ops(const struct op_list *list)
{
    json_t *rows = json_array();

    for (int i = 0; i < list->count; i++) {
        const struct op_entry *entry = &list->items[i];
        json_t *row = json_pack(entry->region_schedule || entry->timed ? "[iiifiib]" : "[iiifi]",
                                entry->op.stage, entry->op.pass, entry->op.microbatch,
                                lesser(entry->time_s, TIME_MAX_S), entry->core_mhz,
                                entry->region_schedule, entry->timed);
        if (json_array_append_new(rows, row) < 0) {
            json_decref(rows);
            return NULL;
        }
    }
    return rows;
}

static bool read_ops(const json_t *message, struct op_list *list)
{
    const json_t *rows = json_object_get(message, "ops");

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        int pass = (int)count_in(json_array_get(row, 1), PASS_COUNT - 1);
        struct op_entry entry = {
            .op = {(int)count_in(json_array_get(row, 0), STAGES_MAX - 1),
                   (enum pass)max_int(pass, 0), (int)count_in(json_array_get(row, 2), OPS_MAX)},
            .time_s = number_in(json_array_get(row, 3), 0, TIME_MAX_S),
            .core_mhz = (int)count_in(json_array_get(row, 4), CLOCK_MAX_MHZ),
            .region_schedule = max_int((int)count_in(json_array_get(row, 5), INT32_MAX), 0),
            .timed = json_is_true(json_array_get(row, 6)),
        };
        if (entry.op.stage < 0 || pass < 0 || entry.op.microbatch < 0 || isnan(entry.time_s) ||
            entry.core_mhz < 0 || !op_list_add(list, entry)) {
            op_list_free(list);
            return false;
        }
    }
    return true;
}

/* A rank that may be a loop's gives them all, for the gaps between its passes. */
static json_t *write_starts(const struct op_list *list)
{
    json_t *starts = json_array();
    double until_s = list->count && list->items->op.stage == 0 ? INFINITY : LONGEST_SWITCH_S;

    for (int i = 0; i < list->count && list->items[i].start_s < until_s; i++)
        json_array_append_new(starts, json_real(list->items[i].start_s));
    return starts;
}

static void read_starts(const json_t *starts, struct op_list *list)
{
    for (int i = 0; i < list->count; i++)
        list->items[i].start_s = number_in(json_array_get(starts, (size_t)i), 0, TIME_MAX_S);
}

/* NULL if there is nothing to say. */
static json_t *write_loads(const struct op_list *list)
{
    int count = list->count;

    while (count &&
           !(list->items[count - 1].load.size.tokens + list->items[count - 1].load.found_s > 0))
        count--;
    if (count == 0)
        return NULL;

    json_t *rows = json_array();
    for (const struct op_entry *entry = list->items; entry < list->items + count; entry++) {
        const struct op_load *load = &entry->load;

        json_array_append_new(rows, json_pack("[ffffi]", load->size.tokens, load->size.sequences,
                                              load->found_s, load->slowed, entry->wait));
    }
    return rows;
}

static double amount_in(const json_t *row, size_t i)
{
    return fmax(number_in(json_array_get(row, i), 0, SIZE_MOST), 0);
}

static void read_loads(const json_t *rows, struct op_list *list)
{
    for (int i = 0; i < list->count; i++) {
        const json_t *row = json_array_get(rows, (size_t)i);

        list->items[i].load = (struct op_load){
            {amount_in(row, 0), amount_in(row, 1)}, amount_in(row, 2), amount_in(row, 3)};
        list->items[i].wait =
            (enum op_wait)max_int((int)count_in(json_array_get(row, 4), WAITS_AFTER), NO_WAIT);
    }
}

static json_t *write_region_stats(struct region_stats region_stats)
{
    if (!region_stats.scheduled && region_stats.memory_switch_s == 0)
        return NULL;
    return json_pack("{si si sf}", "played", region_stats.scheduled, "departed",
                     region_stats.mismatched, "memory_switch_s", region_stats.memory_switch_s);
}

static struct region_stats read_region_stats(const json_t *fields)
{
    return (struct region_stats){max_int(count_at(fields, "played", OPS_MAX), 0),
                                 max_int(count_at(fields, "departed", OPS_MAX), 0),
                                 fmax(amount_at(fields, "memory_switch_s"), 0)};
}

/*
 * json_real gives NULL for NAN, and "o?" turns that into null. A channel keeps nine digits of a
 * real number, which is too few for the clock of a machine that has been up for weeks.
 */
json_t *message_step(const struct step_report *report)
{
    return message_make(
        MESSAGE_STEP,
        json_pack("{sI si sf sI sf so* so? so? so? si sI so* so so so* so* so*}", "step",
                  (json_int_t)report->step, "order", report->order, "time_s", report->time_s,
                  "ended_ns", (json_int_t)llround(1e9 * report->ended_s), "span_s", report->span_s,
                  "paused_s", report->paused_s > 0 ? json_real(report->paused_s) : NULL, "energy_j",
                  json_real(report->energy_j), "core_mhz", json_real(report->core_mhz), "switch_s",
                  json_real(report->switch_s), "locked_mhz", report->locked_mhz, "reasons",
                  (json_int_t)report->reasons, "recital", write_region_stats(report->region_stats),
                  "ops", write_ops(&report->ops), "starts_s", write_starts(&report->ops), "loads",
                  write_loads(&report->ops), "lag_s",
                  report->lag_s > 0 ? json_real(report->lag_s) : NULL, "early_tokens",
                  report->early_tokens > 0 ? json_real(report->early_tokens) : NULL));
}

bool read_step(const json_t *message, struct step_report *report)
{
    *report = (struct step_report){
        .step = count_in(json_object_get(message, "step"), INT64_MAX / 2),
        .order = count_at(message, "order", INT32_MAX),
        .time_s = amount_at(message, "time_s"),
        .ended_s = number_in(json_object_get(message, "ended_ns"), 0, 1e19) / 1e9,
        .span_s = amount_at(message, "span_s"),
        .paused_s = fmax(amount_at(message, "paused_s"), 0),
        .energy_j = amount_at(message, "energy_j"),
        .core_mhz = amount_at(message, "core_mhz"),
        .switch_s = amount_at(message, "switch_s"),
        .lag_s = fmax(amount_at(message, "lag_s"), 0),
        .early_tokens = fmax(amount_at(message, "early_tokens"), 0),
        .locked_mhz = max_int(count_at(message, "locked_mhz", CLOCK_MAX_MHZ), 0),
        .reasons = (unsigned)max_int(count_at(message, "reasons", INT32_MAX), 0),
        .region_stats = read_region_stats(json_object_get(message, "recital")),
    };
    bool ok = report->step >= 0 && report->order >= 0 && report->time_s >= 0 &&
              report->span_s >= 0 && read_ops(message, &report->ops);

    read_starts(json_object_get(message, "starts_s"), &report->ops);
    read_loads(json_object_get(message, "loads"), &report->ops);
    return ok;
}

enum { BALANCE_NUMBERS = 8 + 2 * RESPONSE_KNOTS + SIZE_KINDS * (SIZE_TERMS + 2) };

/* Lists the real numbers of the terms, in the order that a message has them. */
static void list_numbers(struct balance_terms *terms, double *numbers[static BALANCE_NUMBERS])
{
    *numbers++ = &terms->margin;
    *numbers++ = &terms->stretch;
    *numbers++ = &terms->switch_s;
    *numbers++ = &terms->call_s;
    *numbers++ = &terms->lead_s;
    *numbers++ = &terms->sizes.origin.tokens;
    *numbers++ = &terms->sizes.origin.sequences;
    *numbers++ = &terms->sizes.carry_over;
    for (int knot = 0; knot < RESPONSE_KNOTS; knot++) {
        *numbers++ = &terms->response.forward[knot];
        *numbers++ = &terms->response.backward[knot];
    }
    for (int kind = 0; kind < SIZE_KINDS; kind++) {
        for (int term = 0; term < SIZE_TERMS; term++)
            *numbers++ = &terms->sizes.kinds[kind].weights[term];
        *numbers++ = &terms->sizes.kinds[kind].offset;
        *numbers++ = &terms->sizes.kinds[kind].deviation;
    }
}

static json_t *write_balance(struct balance_terms terms)
{
    double *numbers[BALANCE_NUMBERS];

    if (!terms.response.top_mhz)
        return NULL;
    json_t *list = json_array();
    list_numbers(&terms, numbers);
    for (int i = 0; i < BALANCE_NUMBERS; i++)
        json_array_append_new(list, json_real(*numbers[i]));
    return json_pack("{si si so}", "top_mhz", terms.response.top_mhz, "low_mhz",
                     terms.response.low_mhz, "numbers", list);
}

/* Terms that are not whole, or not for these operations, count as none. */
static struct balance_terms read_balance(const json_t *fields, const struct op_list *ops)
{
    const json_t *list = json_object_get(fields, "numbers");
    struct balance_terms terms = {.response.top_mhz = count_at(fields, "top_mhz", CLOCK_MAX_MHZ),
                                  .response.low_mhz = count_at(fields, "low_mhz", CLOCK_MAX_MHZ)};
    bool whole = terms.response.low_mhz > 0 && terms.response.low_mhz < terms.response.top_mhz &&
                 ops->count > 0 && ops->count <= BALANCED_OPS_MAX;
    double *numbers[BALANCE_NUMBERS];

    list_numbers(&terms, numbers);
    for (int i = 0; whole && i < BALANCE_NUMBERS; i++) {
        *numbers[i] = number_in(json_array_get(list, (size_t)i), -SIZE_MOST, SIZE_MOST);
        whole = !isnan(*numbers[i]);
    }
    for (int i = 0; whole && i < ops->count; i++)
        whole = ops->items[i].op.microbatch < MICROBATCHES_MAX && ops->items[i].load.found_s > 0;
    return whole ? terms : (struct balance_terms){0};
}

json_t *message_order(const struct order *order)
{
    return message_make(
        MESSAGE_ORDER,
        json_pack("{sI si sf sf si si si so so* so*}", "step", (json_int_t)order->step, "id",
                  order->id, "lasts_s", order->lasts_s, "switch_s", order->switch_s, "memory_mhz",
                  order->memory_mhz, "limit_w", order->limit_w, "tracing", order->tracing, "ops",
                  write_ops(&order->ops), "loads", write_loads(&order->ops), "balance",
                  write_balance(order->balance)));
}

bool read_order(const json_t *message, struct order *order)
{
    *order = (struct order){
        .step = count_in(json_object_get(message, "step"), INT64_MAX / 2),
        .id = count_at(message, "id", INT32_MAX),
        .lasts_s = fmax(amount_at(message, "lasts_s"), 0),
        .switch_s = fmax(amount_at(message, "switch_s"), 0),
        .memory_mhz = max_int(count_at(message, "memory_mhz", CLOCK_MAX_MHZ), 0),
        .limit_w = max_int(count_at(message, "limit_w", INT32_MAX), 0),
        .tracing = (enum tracing)max_int(count_at(message, "tracing", TRACE_TIMES), TRACE_NOTHING),
    };
    if (order->step < 0 || order->id < 0 || !read_ops(message, &order->ops))
        return false;
    read_loads(json_object_get(message, "loads"), &order->ops);
    order->balance = read_balance(json_object_get(message, "balance"), &order->ops);
    return true;
}

json_t *message_envelope(const struct envelope *envelope)
{
    return message_make(MESSAGE_ENVELOPE,
                        json_pack("{sO sO sb}", "ranks", envelope->ranks, "message",
                                  envelope->message, "same_ops", envelope->same_ops));
}

bool read_envelope(const json_t *message, struct envelope *envelope)
{
    *envelope = (struct envelope){
        .ranks = json_object_get(message, "ranks"),
        .message = json_object_get(message, "message"),
        .same_ops = json_is_true(json_object_get(message, "same_ops")),
    };
    return message_type(message) == MESSAGE_ENVELOPE && json_array_size(envelope->ranks) &&
           json_is_object(envelope->message);
}

json_t *message_note(const struct note *note)
{
    const double *work = note->work.in;

    return message_make(MESSAGE_NOTE, json_pack("{ss ss sf sf sf sf sb}", "gpu", note->gpu, "phase",
                                                note->phase, "tokens", work[REAL_TOKENS], "padded",
                                                work[PADDED_TOKENS], "samples", work[DATA_SAMPLES],
                                                "input_s", note->input_s, "spread", note->spread));
}

bool read_note(const json_t *message, struct note *note)
{
    *note = (struct note){
        .gpu = json_string_value(json_object_get(message, "gpu")),
        .phase = json_string_value(json_object_get(message, "phase")),
        .work = {{amount_at(message, "tokens"), fmax(amount_at(message, "padded"), 0),
                  fmax(amount_at(message, "samples"), 0)}},
        .input_s = fmax(amount_at(message, "input_s"), 0),
        .spread = json_is_true(json_object_get(message, "spread")),
    };
    return note->gpu && note->phase && note->work.in[REAL_TOKENS] >= 0;
}

json_t *message_label(const char *key, const char *value)
{
    return message_make(MESSAGE_LABEL, json_pack("{ss ss}", "key", key, "value", value));
}

bool read_label(const json_t *message, const char **key, const char **value)
{
    *key = json_string_value(json_object_get(message, "key"));
    *value = json_string_value(json_object_get(message, "value"));
    return *key && **key && *value;
}

json_t *message_rate(const struct live_figures *figures)
{
    return message_make(MESSAGE_RATE,
                        json_pack("{so? so? so? so? so? so? sb sb}",                  //
                                  "power_w", json_real(figures->power_w),             //
                                  "energy_j", json_real(figures->energy_j),           //
                                  "carbon_g", json_real(figures->carbon_g),           //
                                  "token_j", json_real(figures->token_j),             //
                                  "saving", json_real(figures->saving.value),         //
                                  "saving_margin", json_real(figures->saving.margin), //
                                  "other_nodes", figures->other_nodes, "simulated",
                                  figures->simulated));
}

struct live_figures read_rate(const json_t *message)
{
    return (struct live_figures){
        .power_w = amount_at(message, "power_w"),
        .energy_j = amount_at(message, "energy_j"),
        .carbon_g = amount_at(message, "carbon_g"),
        .token_j = amount_at(message, "token_j"),
        .saving = {number_in(json_object_get(message, "saving"), -1e3, 1),
                   amount_at(message, "saving_margin")},
        .other_nodes = json_is_true(json_object_get(message, "other_nodes")),
        .simulated = json_is_true(json_object_get(message, "simulated")),
    };
}

static json_t *write_shape(struct batch_shape shape)
{
    return json_pack("{si si si si}", "concurrency", shape.concurrency, "granule", shape.granule,
                     "group_size", shape.group_size, "completion_length", shape.completion_length);
}

static bool take_shape(const json_t *message, struct batch_shape *shape)
{
    const json_t *fields = json_object_get(message, "shape");

    *shape = (struct batch_shape){
        .concurrency = count_at(fields, "concurrency", BATCH_FIGURE_MAX),
        .granule = count_at(fields, "granule", BATCH_FIGURE_MAX),
        .group_size = count_at(fields, "group_size", BATCH_FIGURE_MAX),
        .completion_length = count_at(fields, "completion_length", BATCH_FIGURE_MAX),
    };
    return shape->concurrency >= 0 && shape->granule >= 0 && shape->group_size >= 0 &&
           shape->completion_length >= 0;
}

json_t *message_batch(const struct batch_call *call)
{
    return message_make(MESSAGE_BATCH,
                        json_pack("{sI so si sb}", "number", (json_int_t)call->number, "shape",
                                  write_shape(call->own), "last_concurrency",
                                  call->last_concurrency, "served", call->served));
}

bool read_batch(const json_t *message, struct batch_call *call)
{
    *call = (struct batch_call){
        .number = count_in(json_object_get(message, "number"), INT64_MAX / 2),
        .last_concurrency = count_at(message, "last_concurrency", BATCH_FIGURE_MAX),
        .served = json_is_true(json_object_get(message, "served")),
    };
    return call->number > 0 && call->last_concurrency >= 0 && take_shape(message, &call->own);
}

json_t *message_shape(const struct batch_answer *answer)
{
    return message_make(MESSAGE_SHAPE,
                        json_pack("{sI so sf}", "number", (json_int_t)answer->number, "shape",
                                  write_shape(answer->shape), "pause_s", answer->pause_s));
}

bool read_shape(const json_t *message, struct batch_answer *answer)
{
    *answer = (struct batch_answer){
        .number = count_in(json_object_get(message, "number"), INT64_MAX / 2),
        .pause_s = number_in(json_object_get(message, "pause_s"), 0, TIME_MAX_S),
    };
    return answer->number > 0 && answer->pause_s >= 0 && take_shape(message, &answer->shape);
}

#define STEP_MAX (INT64_MAX / 2)

json_t *message_cap_status(const struct cap_status *status)
{
    const struct power_cap *power_cap = &status->power_cap;

    return message_make(MESSAGE_CAP_STATUS,
                        json_pack("{sb si si sb sI sb so*}", "leased", status->leased, "limit_w",
                                  power_cap->limit_w, "top_w", power_cap->top_w, "pause",
                                  power_cap->pause, "next_step", (json_int_t)status->next_step,
                                  "waiting", status->waiting, "queued",
                                  status->queued ? json_integer(status->queued) : NULL));
}

bool read_cap_status(const json_t *message, struct cap_status *status)
{
    *status = (struct cap_status){
        .leased = json_is_true(json_object_get(message, "leased")),
        .power_cap = read_power_cap(message),
        .next_step = count_in(json_object_get(message, "next_step"), STEP_MAX),
        .waiting = json_is_true(json_object_get(message, "waiting")),
        .queued = max_int(count_at(message, "queued", INT32_MAX), 0),
    };
    return status->next_step >= 0;
}

json_t *message_site_order(const struct site_order *order)
{
    return message_make(MESSAGE_SITE_ORDER, json_pack("{ss so sI}", "run", order->run, "claims",
                                                      json_of_claims(&order->claims), "pause_step",
                                                      (json_int_t)order->pause_step));
}

bool read_site_order(const json_t *message, struct site_order *order)
{
    const char *run = read_claims_request(message, &order->claims);

    TEXT_COPY(order->run, run ? run : "");
    order->pause_step = count_in(json_object_get(message, "pause_step"), STEP_MAX);
    return run && order->pause_step >= 0;
}
