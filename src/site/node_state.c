#include "site/node_state.h"

#include <stddef.h>
#include <string.h>

enum { SILENT_PERIODS = 3, UNTAKEN_MAX = 5, TWINS_RETURNS = 3 };

#define TWINS_S 3
#define ANSWER_S 1 /* a change that takes longer is planned around */

/* Most of a report's room is empty, and a large site's stays untouched. */
static void copy_report(struct node_report *to, const struct node_report *from)
{
    memcpy(to, from, offsetof(struct node_report, gpus) + from->gpu_count * sizeof *from->gpus);
    memcpy(to->jobs, from->jobs, from->job_count * sizeof *from->jobs);
}

static void unsettle(struct tab *tab, double now_s)
{
    if (tab->settled)
        tab->unsettled_s = now_s;
    tab->settled = false;
}

static bool has_taken_latest(const struct tab *tab, struct grant_id taken, long revision)
{
    return tab->serial > 0 && taken.revision == revision && taken.serial <= tab->serial &&
           taken.serial >= tab->changed_serial && taken.serial > tab->serial - UNTAKEN_MAX;
}

/* A daemon that has been replaced may still have a report on its way, but not one after another. */
static void look_for_twin(struct tab *tab, const struct node_report *report, double now_s)
{
    struct former_incarnation *former = &tab->former;

    if (now_s - former->returned_s > TWINS_S)
        former->returns = 0;
    if (report->incarnation == former->incarnation && report->sent_s > former->sent_s) {
        former->returns = min_int(former->returns + 1, TWINS_RETURNS);
        former->returned_s = now_s;
    }
    if (report->incarnation != tab->report.incarnation) {
        former->incarnation = tab->report.incarnation;
        former->sent_s = tab->report.sent_s;
    }
    tab->twinned = former->returns == TWINS_RETURNS;
}

/* However old a report is, a node that had taken the present limits can come to no more. */
void tab_hear(struct tab *tab, const struct node_report *report, long revision, double now_s)
{
    bool known = tab->report.gpu_count, only_reports = report->safe_w == 0;

    if (known && report->incarnation == tab->report.incarnation &&
        report->sent_s <= tab->report.sent_s)
        return;
    if (known)
        look_for_twin(tab, report, now_s);

    bool settles =
        !tab->twinned && (only_reports || has_taken_latest(tab, report->taken, revision));
    if (!known || report->incarnation != tab->report.incarnation)
        tab->unsettled_s = now_s;
    for (int i = 0; i < report->gpu_count; i++) {
        struct gpu_tab *gpu = &tab->gpus[i];
        int ceiling_w = report->gpus[i].ceiling_w, *bound_w = &tab->bounds.bound_w[i];

        if (i >= tab->bounds.count || only_reports)
            gpu->granted_w = *bound_w = ceiling_w;
        *bound_w = max_int(ceiling_w, settles ? gpu->granted_w : *bound_w);
        demand_observe(&gpu->demand, &report->gpus[i], now_s);
    }
    tab->bounds.count = max_int(report->gpu_count, settles ? 0 : tab->bounds.count);
    unsettle(tab, now_s);
    tab->settled = settles;
    tab->answered = false;
    tab->heard_s = now_s;
    copy_report(&tab->report, report);
}

void tab_inherit(struct tab *tab, const struct bounds_record *record, double now_s)
{
    tab->recorded = *record;
    tab->bounds.count = max_int(tab->bounds.count, record->count);
    for (int i = 0; i < record->count; i++)
        tab->gpus[i].granted_w = tab->bounds.bound_w[i] = record->bound_w[i];
    tab->serial = 0;
    tab->settled = tab->answered = false;
    tab->unsettled_s = now_s;
}

double tab_bound_w(const struct tab *tab, double safe_w)
{
    int sum_w = 0;

    for (int i = 0; i < tab->bounds.count; i++)
        sum_w += tab->bounds.bound_w[i];
    return tab->bounds.count ? sum_w * (1 + tab->twinned) : safe_w;
}

bool tab_is_heard(const struct tab *tab, double lifetime_s, double now_s)
{
    double period_s = report_period_s(tab->report.taken.serial ? lifetime_s : 0);

    return tab->report.gpu_count && now_s - tab->heard_s < SILENT_PERIODS * period_s;
}

bool tab_is_responsive(const struct tab *tab, double lifetime_s, double now_s)
{
    return tab_is_heard(tab, lifetime_s, now_s) && tab->report.safe_w > 0 && !tab->twinned &&
           (tab->settled || now_s - tab->unsettled_s < ANSWER_S);
}

bool tab_is_recorded(const struct tab *tab)
{
    for (int i = 0; i < tab->bounds.count; i++)
        if (i >= tab->recorded.count || tab->bounds.bound_w[i] > tab->recorded.bound_w[i])
            return false;
    return true;
}

/* A term's first grant lifts no GPU above where it stands, though its bound may be higher. */
static int choose_limit_w(const struct tab *tab, int i)
{
    const struct gpu_tab *gpu = &tab->gpus[i];
    int limit_w = min_int(gpu->next_w, max_int(gpu->granted_w, tab->recorded.bound_w[i]));

    return tab->serial ? limit_w : min_int(limit_w, tab->report.gpus[i].ceiling_w);
}

bool tab_grant(struct tab *tab, long revision, double lifetime_s, double now_s, struct grant *grant)
{
    const struct node_report *report = &tab->report;
    bool changed = tab->serial == 0;

    if (!tab_is_heard(tab, lifetime_s, now_s) || report->safe_w == 0 || tab->twinned ||
        tab->recorded.count < report->gpu_count)
        return false;
    *grant = (struct grant){.incarnation = report->incarnation,
                            .sent_s = report->sent_s,
                            .lifetime_s = lifetime_s,
                            .gpu_count = report->gpu_count};
    for (int i = 0; i < report->gpu_count; i++) {
        struct gpu_tab *gpu = &tab->gpus[i];

        grant->limit_w[i] = choose_limit_w(tab, i);
        grant->pause[i] = gpu->wants_pause;
        changed |= grant->limit_w[i] != gpu->granted_w || grant->pause[i] != gpu->pause;
        gpu->granted_w = grant->limit_w[i];
        gpu->pause = grant->pause[i];
    }
    if (!changed && tab->answered)
        return false;
    grant->id = (struct grant_id){revision, ++tab->serial};
    tab->answered = true;
    if (changed) {
        tab->changed_serial = tab->serial;
        unsettle(tab, now_s);
    }
    return true;
}
