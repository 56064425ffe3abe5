/* A turn is a stretch of a job at one setting, such as a training step. */
#pragma once

#include "base/error.h"

enum { SETTINGS_MAX = 64, TURN_READINGS_MAX = 1 << 20 };

struct turn {
    double setting;
    double seconds, tokens;
    const double *power_w; /* evenly spaced readings of the job's total */
    int readings;
    bool throttled; /* clocks or a power limit were holding the budget */
};

bool turn_check(const struct turn *turn, struct error *error);
double turn_mean_w(const struct turn *turn);

/*
 * Writes a level for each reading: the mean over a window that ends there, had the turn repeated
 * itself. So nothing of another setting's turn is in it. It keeps to `most` levels, evenly chosen,
 * and returns how many there are.
 */
int turn_levels(const struct turn *turn, double window_s, float *levels_w, int most);

/* The values that a lever can take. More is expected to draw more power, but need not. */
struct choices {
    int count;
    double values[SETTINGS_MAX]; /* rising */
};

/* Sorts the values, and refuses none, too many, and any that is repeated or below zero. */
bool choices_make(const double *values, int count, struct choices *choices, struct error *error);

/* A value's place, or -1. */
int choices_find(const struct choices *choices, double value);

/* Adds a value that is above zero and all the others, and passes over any other. */
void choices_add(struct choices *choices, double value);
