#include "analysis/logs/log_own.h"

#include <stdlib.h>
#include <string.h>

#define MOST_W 5000
#define LATEST_S 1e10

/* A split line lacks the empty cells at its end. A line whose quote is left open has none. */
void own_log_take_line(struct own_log *log, const char *line, char delimiter)
{
    bool quoted = false;
    int count = 1;

    for (; *line; line++) {
        quoted ^= *line == '"';
        count += !quoted && *line == delimiter;
    }
    log->line_cells = quoted ? 0 : count;
}

void own_log_take_header(struct own_log *log, const struct record *header)
{
    int column = header->count - 1;

    while (column >= 0 && strcmp(header->cells[column], "utilisation") != 0)
        column--;
    log->utilisation_column = column;
    log->header_cells = log->line_cells;
}

/* Two rows that were joined have another number of cells, or two values in one of them. */
bool own_log_row_is_damaged(const struct own_log *log, const char *gpu, double time_s)
{
    return log->line_cells != log->header_cells || time_s > LATEST_S ||
           (*gpu && strstr(gpu + 1, "GPU-"));
}

static double read_number(const char *cell)
{
    char *rest;
    double value = strtod(cell, &rest);

    return *cell && !*rest && isfinite(value) ? value : NAN;
}

/* An empty counter is a break in the count. */
bool own_log_read(struct own_gpu *gpu, struct track *track, const char *counter,
                  const char *utilisation, struct power_reading *reading)
{
    double total_j = read_number(counter), rise_j = gpu->counts ? total_j - gpu->counter_j : NAN;

    if (reading->power_w > MOST_W ||
        rise_j > MOST_W * (fabs(reading->time_s - track->last_s) + LEAST_GAP_S))
        return false;
    if (isnan(reading->power_w)) {
        track->unread_s += gpu->row_s > 0 ? greater(reading->time_s - gpu->row_s, 0) : 0;
        gpu->row_s = reading->time_s;
        return true;
    }
    reading->counted_j = rise_j >= 0 ? rise_j : NAN;
    reading->utilisation = read_number(utilisation);
    reading->has_utilisation = reading->utilisation >= 0 && reading->utilisation <= 1;
    *gpu = (struct own_gpu){reading->time_s, total_j, !isnan(total_j)};
    return true;
}
