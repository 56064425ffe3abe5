#include "rank/arrivals.h"

#include <string.h>

#include "rank/shared_file.h"

#define TICKS_PER_S 1e6

struct arrivals *arrivals_map(const char *socket)
{
    struct arrivals *arrivals = shared_file_map(socket, ".arrivals", sizeof *arrivals, true);

    if (!arrivals)
        return NULL;
    for (int step = 0; step < ARRIVAL_STEPS; step++)
        for (int op = 0; op < BALANCED_OPS_MAX; op++)
            arrivals->cells[step][op] = 0;
    return arrivals;
}

void arrivals_unmap(struct arrivals *arrivals)
{
    shared_file_unmap(arrivals, sizeof *arrivals);
}

static bool raise_cell(struct arrivals *arrivals, int op, uint64_t value)
{
    _Atomic uint64_t *cell = &arrivals->cells[(value >> 32) % ARRIVAL_STEPS][op];

    for (uint64_t old = *cell; old < value;)
        if (atomic_compare_exchange_weak(cell, &old, value))
            return true;
    return false;
}

void arrivals_post(struct arrivals *arrivals, long step, int op, double time_s)
{
    uint32_t ticks = time_s > 0 ? (uint32_t)lesser(TICKS_PER_S * time_s, UINT32_MAX) : 0;

    if (ticks && raise_cell(arrivals, op, (uint64_t)step << 32 | ticks))
        arrivals->changes++;
}

double arrivals_read(const struct arrivals *arrivals, long step, int op)
{
    uint64_t value = arrivals->cells[step % ARRIVAL_STEPS][op];

    return value >> 32 == (uint32_t)step ? (uint32_t)value / TICKS_PER_S : 0;
}

/* The count of changes in `sent` is that of the table when the two were last found to agree. */
bool arrivals_differ(const struct arrivals *arrivals, struct arrivals *sent)
{
    unsigned changes = arrivals->changes;

    for (int step = 0; changes != sent->changes && step < ARRIVAL_STEPS; step++)
        for (int op = 0; op < BALANCED_OPS_MAX; op++)
            if (arrivals->cells[step][op] != sent->cells[step][op])
                return true;
    sent->changes = changes;
    return false;
}

/* A list of these ends with its bytes, or with a value of 0. */
struct carried_cell {
    uint64_t value, op;
};

void arrivals_export(const struct arrivals *arrivals, struct arrivals *sent, char *bytes,
                     size_t size)
{
    for (int step = 0; step < ARRIVAL_STEPS; step++)
        for (int op = 0; op < BALANCED_OPS_MAX; op++) {
            struct carried_cell cell = {arrivals->cells[step][op], (uint64_t)op};

            if (cell.value == sent->cells[step][op])
                continue;
            if (size < sizeof cell)
                return;
            memcpy(bytes, &cell, sizeof cell);
            bytes += sizeof cell;
            size -= sizeof cell;
            sent->cells[step][op] = cell.value;
        }
}

void arrivals_import(struct arrivals *arrivals, struct arrivals *sent, const char *bytes,
                     size_t size)
{
    struct carried_cell cell;

    for (size_t at = 0; at + sizeof cell <= size; at += sizeof cell) {
        memcpy(&cell, bytes + at, sizeof cell);
        if (!cell.value || cell.op >= BALANCED_OPS_MAX)
            return;
        if (sent)
            raise_cell(sent, (int)cell.op, cell.value);
        if (raise_cell(arrivals, (int)cell.op, cell.value))
            arrivals->changes++;
    }
}
