#include "analysis/logs/log_fast_path.h"

#include <string.h>

bool fast_path_suits(const struct layout *layout)
{
    for (int role = ROLE_DATE; role < ROLE_POWER; role++)
        if (role != ROLE_GPU && layout->column[role] >= 0)
            return false;
    return layout->column[ROLE_TIME] >= 0 && layout->series_count == 1 &&
           layout->decimal_mark == '.' && layout->delimiter != ' ' &&
           unit_scale(layout->series->unit) == 1;
}

static const char *fast_time(const struct calendar *calendar, const char *text, const char *end,
                             double *time_s)
{
    size_t length = calendar->second_length;
    long long digits = 0, scale = 1;

    if (length == 0 || (size_t)(end - text) <= length ||
        memcmp(text, calendar->second, length) != 0 || text[length] != '.')
        return NULL;
    for (text += length + 1; is_digit(*text) && scale < 1000000000; text++, scale *= 10)
        digits = 10 * digits + (*text - '0');
    *time_s = calendar->second_s + (double)digits / (double)scale;
    return scale > 1 ? text : NULL;
}

static const char *fast_name(const char *name, const char *text)
{
    for (; *name; name++, text++)
        if (*name != *text)
            return NULL;
    return text;
}

static const char *fast_watts(const char *text, double *power_w)
{
    text = fast_number(text, '.', power_w);
    return text && text[0] == ' ' && text[1] == 'W' ? text + 2 : text;
}

static const char *skip_cell(const char *text, char delimiter)
{
    while (*text != delimiter && *text >= ' ' && *text != '"')
        text++;
    return text;
}

const char *fast_row(const struct layout *layout, const struct calendar *calendar, const char *gpu,
                     const char *text, const char *end, struct fast_reading *row)
{
    const char delimiter = layout->delimiter;

    if (*text == '#')
        return NULL;
    for (int column = 0; column < layout->width; column++) {
        if (column > 0 && *text++ != delimiter)
            return NULL;
        text += *text == ' ';
        if (column == layout->column[ROLE_TIME])
            text = fast_time(calendar, text, end, &row->time_s);
        else if (column == layout->column[ROLE_GPU])
            text = fast_name(gpu, text);
        else if (column == layout->series->column)
            text = fast_watts(text, &row->power_w);
        else
            text = skip_cell(text, delimiter);
        if (!text)
            return NULL;
    }
    if (*text == delimiter)
        text = memchr(text, '\n', (size_t)(end - text));
    return text && *text == '\n' ? text + 1 : NULL;
}
