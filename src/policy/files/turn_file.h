/* Turns as a line of JSON each: the reports that `control steer` takes, and recordings of them. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "policy/levers.h"

/* What a line leaves out is NAN, or for the lever LEVERS. */
struct turn_line {
    struct turn turn;
    enum lever_kind lever;
    double budget_w;
};

bool turn_parse(const char *text, size_t size, struct arena *arena, struct turn_line *line,
                struct error *error);

void turn_write(FILE *file, enum lever_kind lever, const struct turn *turn);

struct turn_list {
    struct turn *items;
    int count;
};

/* Reads one lever's turns, and those that name none, from a file or a run folder. */
bool turns_read(const char *path, enum lever_kind lever, struct arena *arena,
                struct turn_list *turns, struct warnings *warnings, struct error *error);
