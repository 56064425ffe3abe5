/* The rows of a run folder's power.csv. */
#pragma once

#include <stdio.h>

#include "gpu/sensors.h"

#define POWER_HEADING \
    "timestamp,gpu,power_w,energy_j,core_mhz,memory_mhz,utilisation,clock_reasons,age_s,phase\n"

enum { PHASE_CELL_SIZE = 272 };

/* NAN makes an empty cell. */
struct power_row {
    struct gpu_sample sample;
    double energy_j; /* since the run began */
    double age_s;
    const char *phase; /* as a cell; NULL for none */
};

/* Several threads may write to one file. Adding `epoch_s` makes a time count from 1970. */
void power_row_write(FILE *file, const char *uuid, double epoch_s, const struct power_row *row);

/* Quotes a name so that no spreadsheet takes it for a formula, a number or two cells. */
void phase_cell(const char *name, char cell[static PHASE_CELL_SIZE]);

/* Writes a number, or nothing for NAN, and the comma after it. */
void write_cell(FILE *file, int decimals, double value);
