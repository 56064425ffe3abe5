/*
 * What is particular to a run's own power.csv: its counter, its rows without a reading, and the
 * rows that a full disk has cut short and joined to later ones.
 */
#pragma once

#include "analysis/recording.h"
#include "tables/record.h"

struct own_gpu {
    double row_s;     /* the time of its latest row; 0 before the first */
    double counter_j; /* at its latest reading, if it `counts` */
    bool counts;
};

/* It starts zeroed. */
struct own_log {
    int header_cells, line_cells;
    int utilisation_column; /* or -1 */
    struct own_gpu gpus[RECORDING_GPUS_MAX];
};

/* Takes each line before it is split, and then the header's cells. */
void own_log_take_line(struct own_log *log, const char *line, char delimiter);
void own_log_take_header(struct own_log *log, const struct record *header);

bool own_log_row_is_damaged(const struct own_log *log, const char *gpu, double time_s);

/* Completes a reading from those two cells. Returns false for figures that no GPU gives. */
bool own_log_read(struct own_gpu *gpu, struct track *track, const char *counter,
                  const char *utilisation, struct power_reading *reading);
