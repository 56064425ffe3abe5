/*
 * Records in JSON, such as the system metrics of Weights & Biases. They are read as the rows of a
 * table whose headings are their keys, in two passes: one for the keys, and one for the readings.
 */
#include "analysis/logs/log_json.h"

#include "analysis/logs/log_forms.h"
#include "analysis/logs/log_rows.h"
#include "tables/source.h"

enum { DOCUMENT_MAX_MIB = 128, DEPTH_MAX = 4, LIST_MAX = 16, KEY_SIZE = 128 };

/* Comments and the fences of Markdown may stand around documents, and commas between them. */
static const char *skip_between(const char *text)
{
    text += strspn(text, " \t\n,");
    while (*text == '#' || text_starts_with(text, "//") || text_starts_with(text, "```")) {
        text = strchrnul(text, '\n');
        text += strspn(text, " \t\n,");
    }
    return text;
}

bool log_json_recognise(const struct stream *stream)
{
    const char *start = skip_between(stream->at);
    const char *inside = start + 1 + (*start ? strspn(start + 1, " \t\n") : 0);

    return *start == '{' || (*start == '[' && (*inside == '{' || *inside == ']'));
}

/* Python writes NaN, which is not JSON. "-1 " has the same length, and is no reading either. */
bool log_json_load(struct log_reader *reader, char **text, struct error *error)
{
    if (!source_drain(reader->stream, DOCUMENT_MAX_MIB, reader->arena, text, error))
        return false;
    for (char *at = *text; (at = strstr(at, "NaN")); at += 3)
        if (at > *text && strchr(" :,[", at[-1]) && strchr(",}]\n", at[3]))
            memcpy(at, "-1 ", 3); /* NOLINT(bugprone-not-null-terminated-result) */
    return true;
}

static long count_line_ends(const char *text, size_t size)
{
    long count = 0;

    for (size_t i = 0; i < size; i++)
        count += text[i] == '\n';
    return count;
}

bool log_json_each(struct log_reader *reader, const char *text,
                   bool (*take)(void *context, json_t *document, struct error *error),
                   void *context, struct error *error)
{
    const char *end = text + strlen(text);
    long line = 1;

    for (const char *at = text; *at;) {
        size_t blanks = (size_t)(skip_between(at) - at);
        json_error_t fault;

        line += count_line_ends(at, blanks);
        at += blanks;
        if (!*at)
            break;

        json_auto_t *document = json_loadb(
            at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &fault);
        if (!document && at > text && at + fault.position >= end - 1) {
            warn(reader->warnings, "the last line is truncated, and is left out");
            break;
        }
        reader->stream->line = line + (document ? 0 : fault.line - 1);
        if (!document)
            return log_refuse(reader, error, "the JSON is broken: %s", fault.text);

        long inner_lines = count_line_ends(at, (size_t)fault.position);
        reader->stream->line = inner_lines ? 0 : line;
        if (!take(context, document, error))
            return false;
        line += inner_lines;
        at += fault.position;
    }
    return true;
}

struct records {
    struct log_reader *reader;
    struct names keys;
    bool holds_power[CELLS_MAX];
    struct log_sample sample;
    bool sampled_power;
    struct log_rows *rows; /* NULL in the first pass */
};

static bool is_power_key(const struct records *records, const char *key)
{
    return heading_read(key, false).role == ROLE_POWER ||
           column_is_among(&records->reader->options->power_columns, key, -1);
}

/* Once half the columns are taken, the rest are kept for keys that matter. Others get -1. */
static int find_column(struct records *records, const char *key)
{
    int column = names_find(&records->keys, key), count = records->keys.count;

    if (column >= 0 || count == CELLS_MAX || records->rows)
        return column;

    enum role role = heading_read(key, false).role;
    bool holds_power = is_power_key(records, key);
    if (count >= CELLS_MAX / 2 && !holds_power && (role == ROLE_NONE || role == ROLE_OTHER))
        return -1;
    column = names_add(&records->keys, key);
    if (column >= 0)
        records->holds_power[column] = holds_power;
    return column;
}

static char *text_of(const json_t *value, struct arena *arena)
{
    double number = json_is_number(value) ? json_number_value(value) : -1;
    char digits[32] = "";

    if (number >= 0)
        text_format(digits, sizeof digits, number < 1e15 ? "%.16g" : "%.0f", number);

    const char *text = json_is_string(value) ? json_string_value(value) : digits;
    return CLONE(arena, text, strlen(text) + 1);
}

/* A member of an object, or of a short list of values, has its key after that of the whole. */
/* NOLINTNEXTLINE(misc-no-recursion): it is bounded by DEPTH_MAX */
static void fill(struct records *records, const char *key, json_t *value, int depth,
                 struct arena *arena, struct record *row)
{
    char inner[KEY_SIZE];
    const char *name;
    json_t *member;
    size_t index;

    if (json_is_object(value) && depth < DEPTH_MAX) {
        json_object_foreach(value, name, member) {
            text_format(inner, sizeof inner, "%s%s%s", key, *key ? "." : "", name);
            fill(records, inner, member, depth + 1, arena, row);
        }
    } else if (json_is_array(value) && json_array_size(value) <= LIST_MAX && depth < DEPTH_MAX) {
        json_array_foreach(json_is_object(json_array_get(value, 0)) ? NULL : value, index, member) {
            text_format(inner, sizeof inner, "%s.%zu", key, index);
            fill(records, inner, member, DEPTH_MAX, arena, row);
        }
    } else if (!json_is_object(json_array_get(value, 0))) {
        int column = find_column(records, key);

        for (int i = max_int(row->count, 0); i < column; i++)
            row->cells[i] = "";
        row->count = max_int(row->count, column + 1);
        if (column >= 0)
            row->cells[column] = text_of(value, arena);
    }
}

static bool has_power(const struct records *records, const struct record *row)
{
    for (int column = 0; column < row->count; column++)
        if (records->holds_power[column] && *row->cells[column])
            return true;
    return false;
}

/* Records of other events are left out of the sample, unless there are no others. */
static bool add_to_sample(struct records *records, const struct record *row, struct error *error)
{
    struct log_sample *sample = &records->sample;
    bool power = has_power(records, row);

    if (power && !records->sampled_power)
        sample->rows = 0;
    records->sampled_power |= power;
    if (sample->rows == SAMPLE_ROWS_MAX || power != records->sampled_power || row->count == 0)
        return true;

    struct record *copy = &sample->records[sample->rows++];
    *copy = *row;
    for (int i = 0; i < row->count; i++)
        copy->cells[i] = CLONE(records->reader->arena, row->cells[i], strlen(row->cells[i]) + 1);
    return !records->reader->arena->failed || fail_memory(error);
}

static bool names_power(const struct records *records, json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach(object, key, value)
        if (is_power_key(records, key))
            return true;
    return false;
}

static bool take_object(struct records *records, json_t *object, struct record row, int depth,
                        struct error *error);

static bool is_list_of_rows(const struct records *records, const struct record *row, json_t *list)
{
    json_t *first = json_array_get(list, 0);

    return json_is_object(first) && (!has_power(records, row) || names_power(records, first));
}

/* Its items inherit all but the power of `row`. A list's place or its key may name the GPU. */
/* NOLINTNEXTLINE(misc-no-recursion): it is bounded by DEPTH_MAX */
static bool take_list(struct records *records, const char *key, json_t *list, struct record row,
                      int depth, struct error *error)
{
    SCRATCH(scratch);
    bool by_place = text_is_among(key, " gpus gpu devices ", false);
    json_t *item;
    size_t index;

    for (int column = 0; column < row.count; column++)
        row.cells[column] = records->holds_power[column] ? "" : row.cells[column];
    json_array_foreach(list, index, item) {
        json_auto_t *gpu = by_place ? json_integer((json_int_t)index) : json_string(key);

        if (by_place || strpbrk(key, "0123456789"))
            fill(records, "gpu", gpu, 0, &scratch, &row);
        if (scratch.failed)
            return fail_memory(error);
        if (!take_object(records, item, row, depth + 1, error))
            return false;
    }
    return true;
}

/* The keys of the objects around a list may name its host. */
/* NOLINTNEXTLINE(misc-no-recursion): it is bounded by DEPTH_MAX */
static bool take_lists(struct records *records, json_t *object, const struct record *row, int depth,
                       int *lists, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach(depth < DEPTH_MAX ? object : NULL, key, value) {
        if (is_list_of_rows(records, row, value)) {
            ++*lists;
            if (!take_list(records, key, value, *row, depth, error))
                return false;
        } else if (json_is_object(value)) {
            SCRATCH(scratch);
            json_auto_t *host = json_string(key);
            struct record inner = *row;

            if (json_is_array(json_object_get(value, "gpus")) && depth > 0)
                fill(records, "host", host, 0, &scratch, &inner);
            if (scratch.failed ? !fail_memory(error)
                               : !take_lists(records, value, &inner, depth + 1, lists, error))
                return false;
        }
    }
    return true;
}

/* An object is a row, unless it holds lists of them, as in gpustat. */
/* NOLINTNEXTLINE(misc-no-recursion): it is bounded by DEPTH_MAX */
static bool take_object(struct records *records, json_t *object, struct record row, int depth,
                        struct error *error)
{
    SCRATCH(scratch);
    int lists = 0;

    fill(records, "", object, 0, &scratch, &row);
    if (scratch.failed)
        return fail_memory(error);
    if (!take_lists(records, object, &row, depth, &lists, error))
        return false;
    if (lists)
        return true;
    if (!records->rows)
        return add_to_sample(records, &row, error);
    return !log_rows_has_reading(records->rows, &row) || log_rows_take(records->rows, &row, error);
}

static bool take_document(void *context, json_t *document, struct error *error)
{
    static const struct record empty;
    json_t *item;
    size_t index;

    json_array_foreach(document, index, item)
        if (json_is_object(item) && !take_object(context, item, empty, 0, error))
            return false;
    return !json_is_object(document) || take_object(context, document, empty, 0, error);
}

static bool read_records(struct records *records, const char *text, struct error *error)
{
    struct log_reader *reader = records->reader;
    struct log_sample *sample = &records->sample;

    if (!log_json_each(reader, text, take_document, records, error))
        return false;
    if (sample->rows < 2)
        return refuse(error,
                      "%s: has under two records (JSON by columns is not read, so save a record "
                      "for each reading)",
                      reader->stream->path);
    sample->width = sample->header.count = records->keys.count;
    for (int i = 0; i < sample->width; i++)
        sample->header.cells[i] = records->keys.items[i];
    records->rows = log_rows_begin(reader, sample, error);
    return records->rows && log_json_each(reader, text, take_document, records, error) &&
           log_rows_finish(records->rows, error);
}

bool log_json_read(struct log_reader *reader, struct error *error)
{
    struct records records = {reader,
                              .sample.records = NEW(reader->arena, struct record, SAMPLE_ROWS_MAX)};
    char *text;
    bool ok = (records.sample.records || fail_memory(error)) &&
              log_json_load(reader, &text, error) && read_records(&records, text, error);

    names_free(&records.keys);
    return ok;
}
