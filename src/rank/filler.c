/*
 * The filler's stream has the lowest priority, but so has a job's unless it asks for more. What
 * makes the filler yield is that its kernels are short, that only a few are ever queued, and that
 * it stops as soon as the GPU passes a mark: the job is then working, whatever the session last
 * saw. The session hears of that, and asks for it again only if the power is still too low.
 */
#include "rank/filler.h"

#include <math.h>
#include <stdlib.h>

#include "policy/budget/pause_table.h"

#define NOTICE_S 0.5 /* within which the session sees a dip, and asks for the filler */

void filler_open(struct filler *filler, struct filler_table *table)
{
    filler->table = table;
    filler->state = FILLER_NEW;
}

static bool load_kernel(struct filler *filler)
{
    filler->load = calloc(1, sizeof *filler->load);
    return filler->load ? load_join(filler->load, &filler->trouble) : fail_memory(&filler->trouble);
}

/* Loading a kernel may wait for the GPU, so it is done where the job loads its own. */
void filler_mark(struct filler *filler, bool recorded)
{
    if (filler->state == FILLER_OFF)
        return;
    filler->capturing = !recorded;
    if (recorded && filler->state == FILLER_NEW)
        filler->state = load_kernel(filler) ? FILLER_READY : FILLER_FAILED;
}

static bool find_row(struct filler *filler, const char *gpu_uuid)
{
    uint64_t key = filler->row ? 0 : pause_table_key(gpu_uuid);

    for (int gpu = 0; !filler->row && gpu < LIMITED_GPUS_MAX; gpu++)
        if (filler->table->rows[gpu].gpu == key)
            filler->row = &filler->table->rows[gpu];
    return filler->row;
}

static bool run(struct filler *filler, double worked_s, double now_s)
{
    struct filler_table *table = filler->table;
    double share = filler->row->share;
    struct kernel_time kernel;
    enum timer_status status;

    filler->row->worked_s = worked_s;
    while ((status = load_take(filler->load, &kernel, &filler->trouble)) == TIMER_PASSED)
        table->ran_s = now_s;
    if (status == TIMER_FAILED)
        return false;
    if (!(share > 0) || now_s - table->posted_s > FILLER_LIFE_S)
        return true;
    filler->wanted_s = now_s;
    return filler->capturing || now_s < worked_s + FILLER_YIELDS_S ||
           load_fill(filler->load, lesser(share, 1), &filler->trouble);
}

bool filler_poll(struct filler *filler, const char *gpu_uuid, double worked_s, double now_s,
                 struct error *error)
{
    if (filler->state == FILLER_READY && find_row(filler, gpu_uuid) &&
        !run(filler, worked_s, now_s))
        filler->state = FILLER_FAILED;
    if (filler->state != FILLER_FAILED)
        return true;
    filler->state = FILLER_OFF;
    *error = filler->trouble;
    return false;
}

bool filler_is_needed(const struct filler *filler, double idle_s, double now_s)
{
    return filler->state == FILLER_READY && now_s < greater(idle_s, filler->wanted_s) + NOTICE_S;
}

/* Ranks that work on could keep the filler needed for ever. */
bool filler_is_falling(const struct filler *filler, double idle_s, double now_s)
{
    return filler_is_needed(filler, idle_s, now_s) &&
           now_s < idle_s + filler->table->longest_fall_s;
}

void filler_close(struct filler *filler)
{
    filler->state = FILLER_OFF;
    if (filler->load)
        event_timer_close(&filler->load->timer);
    free(filler->load);
    filler->load = NULL;
}
