/*
 * `nvidia-smi dmon` and `dcgmi dmon`. Columns are counted from the right, since a time may stand
 * before the GPU: from `-o DT`, or from a script that puts one before each line.
 */
#include "analysis/logs/log_forms.h"

#include <stdlib.h>

#include "analysis/logs/log_heading.h"

#define BLANKS " \t,;"

enum { WORDS_MAX = 128 };

struct words {
    int count;
    const char *items[WORDS_MAX];
};

/* The columns from the GPU's on. A place is 0 if there is no such column. */
struct columns {
    int count, power, limit;
    bool averaged;
};

static bool is_word(const char *text, const char *list)
{
    char word[16];

    return text_format(word, sizeof word, "%.*s", (int)strcspn(text, BLANKS "\n"), text) &&
           text_is_among(word, list, true);
}

static const char *next_word(const char *text)
{
    text += strcspn(text, BLANKS "\n");
    return text + strspn(text, BLANKS);
}

/* nvidia-smi's header has a second line, unless it was told to leave the units out. */
static bool has_units(const char *header)
{
    const char *end = strchrnul(header, '\n');

    end = strchrnul(end + (*end != '\0'), '\n');
    return memmem(header, (size_t)(end - header), "Idx ", 4) ||
           memmem(header, (size_t)(end - header), "gtemp", 5);
}

/* If `mark` is the '#' of a header, returns its heading for the GPU. */
static const char *find_header(const char *mark)
{
    const char *word = mark + 1 + strspn(mark + 1, BLANKS);

    while (is_word(word, " Date Time "))
        word = next_word(word);
    return is_word(word, " Entity ") ||
                   (is_word(word, " gpu ") &&
                    is_word(next_word(word), " pwr sm fb pid mclk pviol rxpci sbecc "))
               ? word
               : NULL;
}

bool log_dmon_recognise(const struct stream *stream)
{
    const char *mark = strchr(stream->at, '#');

    while (mark && !(find_header(mark) && (*find_header(mark) == 'E' || has_units(mark))))
        mark = strchr(mark + 1, '#');
    return mark;
}

static struct columns read_header(const char *word)
{
    struct columns columns = {0};
    int best = -1;

    for (; *word; word = next_word(word), columns.count++) {
        char text[32];
        text_format(text, sizeof text, "%.*s", (int)strcspn(word, BLANKS), word);

        struct heading heading = heading_read(text, false);
        if (heading.role == ROLE_LIMIT)
            columns.limit = columns.count;
        if (heading.role == ROLE_POWER && heading.rank > best) {
            best = heading.rank;
            columns.power = columns.count;
            columns.averaged = strcmp(text, "POWINST") != 0;
        }
    }
    return columns;
}

static struct words split(const char *line)
{
    struct words words = {0};

    for (line += strspn(line, BLANKS); *line && words.count < WORDS_MAX; line = next_word(line))
        words.items[words.count++] = line;
    return words;
}

/* NAN for "-" or "N/A". */
static double number_at_word(const char *word)
{
    double number;
    const char *rest = take_decimal(word, '.', &number);

    return rest && strchr(BLANKS, *rest) ? number : NAN;
}

/* dcgmi puts the kind of device before its number, and lists MIG slices besides their board. */
static bool take_row(struct log_reader *reader, struct columns columns, const char *line,
                     struct error *error)
{
    const struct words words = split(line);
    const char *const *cells = words.items + max_int(words.count - columns.count, 0);
    const char *kind = cells > words.items && *cells[-1] >= 'A' ? cells[-1] : NULL;
    bool is_gpu = kind && is_word(kind, " GPU ");
    size_t prefix = words.count ? (size_t)((is_gpu ? kind : *cells) - words.items[0]) : 0;
    struct power_reading reading = {NAN, .counted_j = NAN};
    struct error fault;
    char name[16];

    if (words.count == 0 || !strpbrk(line, "0123456789") ||
        log_take_stamp(reader, line, strlen(line)) || strstr(line, " ID ") ||
        (kind && is_word(kind, " GPU-I GPU-CI Switch CPU Core Link ")))
        return true;
    if (words.count < columns.count || isnan(number_at_word(*cells)) ||
        (prefix && !log_take_stamp(reader, words.items[0], prefix))) {
        error_set(&fault, true, "the row does not fit the header");
        return log_skip_line(reader, is_digit(*words.items[0]) || is_gpu, &fault, error);
    }
    text_format(name, sizeof name, "%s%.0f", is_gpu ? "GPU " : "", number_at_word(*cells));
    reading.power_w = number_at_word(cells[columns.power]);
    if (columns.limit && !isnan(number_at_word(cells[columns.limit])))
        reading.limit = number_at_word(cells[columns.limit]) > 0 ? POWER_LIMITED : NOT_LIMITED;
    return log_add(reader, name, reading, error);
}

bool log_dmon_read(struct log_reader *reader, struct error *error)
{
    struct columns columns = {0};
    char *line;

    while (stream_line(reader->stream, &line, error)) {
        if (!line) {
            reader->recording->averaged = columns.averaged;
            return true;
        }

        const char *mark = strchr(line, '#'), *header = mark ? find_header(mark) : NULL;
        columns = header ? read_header(header) : columns;
        if (header && !columns.power)
            return log_refuse(reader, error,
                              "this output of dmon has no column of power (run nvidia-smi dmon -s "
                              "p, or dcgmi dmon -e 155)");
        if (mark || !columns.count)
            log_take_stamp(reader, line, strlen(line));
        else if (!take_row(reader, columns, line, error))
            return false;
    }
    return false;
}
