#include "session/power_file.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"

enum { NAME_SIZE = PHASE_CELL_SIZE / 2 - 4 };

void write_cell(FILE *file, int decimals, double value)
{
    if (!isnan(value))
        fprintf(file, "%.*f", decimals, value);
    fputc(',', file);
}

void power_row_write(FILE *file, const char *uuid, double epoch_s, const struct power_row *row)
{
    flockfile(file);
    fprintf(file, "%.3f,%s,", row->sample.at_s + epoch_s, uuid);
    write_cell(file, 2, row->sample.power_w);
    write_cell(file, 3, row->energy_j);
    write_cell(file, 0, row->sample.core_mhz);
    write_cell(file, 0, row->sample.memory_mhz);
    write_cell(file, 2, row->sample.utilisation);
    write_cell(file, 0, row->sample.reasons);
    write_cell(file, 2, row->age_s);
    fprintf(file, "%s\n", row->phase ? row->phase : "");
    funlockfile(file);
}

/* Where a spreadsheet splits at semicolons, it ignores quotes that start within a line. */
void phase_cell(const char *name, char cell[static PHASE_CELL_SIZE])
{
    char text[NAME_SIZE];

    TEXT_COPY(text, name);
    text_make_printable(text);
    *cell++ = '"';
    if (!isalpha((unsigned char)*text))
        *cell++ = '\'';
    for (const char *at = text; *at; at++) {
        if (*at == '"')
            *cell++ = '"';
        *cell++ = (char)(*at == ';' ? ',' : *at);
    }
    *cell++ = '"';
    *cell = '\0';
}
