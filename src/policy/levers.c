#include "policy/levers.h"

#include <string.h>

static const char *const names[LEVERS] = {
    [LEVER_CONCURRENCY] = "concurrency",
    [LEVER_GROUP_SIZE] = "group-size",
    [LEVER_COMPLETION_LENGTH] = "completion-length",
    [LEVER_PAUSE] = "pause",
    [LEVER_CLOCK] = "clock",
    [LEVER_POWER_LIMIT] = "power-limit",
};

const char *lever_name(enum lever_kind lever)
{
    return names[lever];
}

bool lever_find(const char *name, enum lever_kind *lever)
{
    for (*lever = 0; *lever < LEVERS; (*lever)++)
        if (strcmp(name, names[*lever]) == 0)
            return true;
    return false;
}
