#include "sim/visible.h"

#include <stdlib.h>
#include <string.h>

/* An entry is an index, or the start of exactly one GPU's UUID. */
static int resolve(const struct sim_world *world, const char *entry, size_t length)
{
    int found = -1;

    if (length > 0 && length < 8 && strspn(entry, "0123456789") == length) {
        long index = strtol(entry, NULL, 10);
        return index < world->gpu_count ? (int)index : -1;
    }
    for (int i = 0; length > strlen("GPU-") && i < world->gpu_count; i++)
        if (strncmp(world->gpus[i].uuid, entry, length) == 0) {
            if (found >= 0)
                return -1;
            found = i;
        }
    return found;
}

int sim_visible_gpus(const struct sim_world *world, const char *list, int indices[SIM_GPUS_MAX])
{
    bool seen[SIM_GPUS_MAX] = {0};
    int count = 0;

    for (; !list && count < world->gpu_count; count++)
        indices[count] = count;
    while (list && *list) {
        size_t length = strcspn(list, ",");
        int index = resolve(world, list, length);
        if (index < 0)
            break;
        if (seen[index])
            return 0;
        seen[index] = true;
        indices[count++] = index;
        list += length + (list[length] == ',');
    }
    return count;
}
