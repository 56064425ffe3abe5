/* What can be changed to move a job's power. */
#pragma once

#include <stdbool.h>

enum lever_kind {
    LEVER_CONCURRENCY,
    LEVER_GROUP_SIZE,
    LEVER_COMPLETION_LENGTH,
    LEVER_PAUSE,       /* as a share of the time at work */
    LEVER_CLOCK,       /* MHz */
    LEVER_POWER_LIMIT, /* W, for each GPU */
    LEVERS,
};

/* The least share by which a lever must move power to count as working. */
#define LEAST_AUTHORITY 0.03

#define LEVER_NAMES "concurrency, group-size, completion-length, pause, clock and power-limit"

/* As in options and files. */
const char *lever_name(enum lever_kind lever);
bool lever_find(const char *name, enum lever_kind *lever);
