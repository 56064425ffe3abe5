#include "site/throughput_loss.h"

#include <math.h>

#include "base/text.h"

static double lost_gpu_s(const struct departure *departure)
{
    return departure->gpus * departure->throughput_loss.lost_s;
}

static void add_departure(struct departures *departures, const struct site_job *job)
{
    struct departure leaving = {"", job->gpus, !job->claims.point_count, job->throughput_loss};
    struct departure *least = departures->items;

    TEXT_COPY(leaving.name, job->name);
    if (departures->count < DEPARTURES_MAX) {
        departures->items[departures->count++] = leaving;
        return;
    }
    for (int i = 1; i < DEPARTURES_MAX; i++)
        if (lost_gpu_s(&departures->items[i]) < lost_gpu_s(least))
            least = &departures->items[i];
    if (lost_gpu_s(least) < lost_gpu_s(&leaving))
        *least = leaving;
}

void throughput_loss_carry(const struct roll *from, struct roll *to, struct departures *departures)
{
    for (int i = departures->count - 1; i >= 0; i--) {
        int at = names_find(&to->names, departures->items[i].name);

        if (at >= 0) {
            to->jobs[at].throughput_loss = departures->items[i].throughput_loss;
            departures->items[i] = departures->items[--departures->count];
        }
    }
    for (int i = 0; i < from->names.count; i++) {
        const struct site_job *job = &from->jobs[i];
        int at = names_find(&to->names, job->name);

        if (at >= 0)
            to->jobs[at].throughput_loss = job->throughput_loss;
        else if (!job->idle && job->throughput_loss.lost_s > 0)
            add_departure(departures, job);
    }
}

double job_limit_w(const struct site_job *job, const struct tab *tabs, bool observing)
{
    int limit_w = observing ? job->share_w : job->top_w;

    for (const struct seat *seat = job->seats; seat && !observing; seat = seat->next)
        limit_w = min_int(limit_w, tabs[seat->node].report.gpus[seat->gpu].ceiling_w);
    return limit_w;
}

void throughput_loss_add(struct roll *roll, const struct tab *tabs, bool observing, bool curtailed,
                         double seconds)
{
    for (struct site_job *job = roll->jobs; job < roll->jobs + roll->names.count; job++) {
        struct throughput_loss *throughput_loss = &job->throughput_loss;
        bool paused = observing ? job->pause : job->claims.paused;
        double lost = paused ? 1 : 1 - job_keeps(job, job_limit_w(job, tabs, observing));

        throughput_loss->seen_s += seconds;
        throughput_loss->lost_s += lost * seconds;
        throughput_loss->event_s += curtailed ? lost * seconds : 0;
        if (observing)
            throughput_loss->excess_j += job->gpus * fmax(job->power_w - job->share_w, 0) * seconds;
    }
}
