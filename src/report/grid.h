/* A small table of our own text, for a terminal or a page. */
#pragma once

#include <stdio.h>

#include "base/util.h"

enum { GRID_ROWS = 40, GRID_COLUMNS = 24, GRID_CELL_SIZE = 48 };

/* The first row is the headings, and the first column the names. A zeroed grid is empty. */
struct grid {
    int rows;
    int filled[GRID_ROWS];
    char cells[GRID_ROWS][GRID_COLUMNS][GRID_CELL_SIZE];
};

/* Starts a row with this cell, or adds one to the latest. What does not fit is left out. */
void grid_row(struct grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);
void grid_cell(struct grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);

void grid_print(FILE *out, const struct grid *grid);
void grid_print_html(FILE *out, const struct grid *grid);
