/*
 * What comes over a site's broker: reports, grants, the leader record, terms, status and history.
 * Also Prometheus's answers.
 */
#include <math.h>

#include "fuzz/report.h"
#include "report/history_report.h"
#include "report/site_report.h"
#include "site/coordinator.h"
#include "site/files/meter_answer.h"
#include "site/grant.h"
#include "site/live/history_records.h"
#include "site/live/site_messages.h"
#include "site/live/site_terms.h"

enum { BUDGET_W = 900 };

/* Whatever a node says, no grant may raise it beyond the budget. */
static void coordinate(const struct site *site, struct node_report *report)
{
    static const struct job_terms terms;
    struct coordinator coordinator = {site, &terms, 10, 50, .role = STANDING_BY};
    struct target_ramp target = {BUDGET_W, .ramp_w_per_s = 50};
    struct curtailments events = {1, &(struct curtailment){60, 120, 10}, false};
    struct grant grant = {0};
    struct error error;

    fuzz_require(coordinator_open(&coordinator, &error));
    coordinator_lead(&coordinator, 1,
                     (struct handover){&(struct node_bounds){0}, &(struct meter_record){0}}, 0, 0);
    for (int second = 0; second < 3; second++, report->sent_s++) {
        double held_w = 0, granted_w = 0;

        report->taken = grant.id;
        coordinator_receive(&coordinator, 0, report, second);
        target_ramp_step(&target, &events, second);
        fuzz_require(coordinator_plan(&coordinator, &target, second, &error));
        coordinator_note_record(&coordinator, true);
        if (!coordinator_grant(&coordinator, 0, second, &grant))
            continue;
        for (int gpu = 0; gpu < grant.gpu_count; gpu++) {
            held_w += report->gpus[gpu].ceiling_w;
            granted_w += grant.limit_w[gpu];
        }
        fuzz_require(granted_w <= greater(held_w, BUDGET_W));
    }
    coordinator_close(&coordinator);
}

static void inherit(const struct site *site, const json_t *stored)
{
    struct grid_events events;
    struct job_priorities jobs = {0};
    struct site_terms terms = {site, 50, &events, .jobs = &jobs};
    struct error error;

    fuzz_require(grid_events_open(&events, NULL, true, BUDGET_W, &error));
    site_terms_open(&terms);
    site_terms_inherit(&terms, stored, 0, &error);
    fuzz_require(terms.site.limits[SITE].power_w <= BUDGET_W);
    site_terms_close(&terms);
    job_priorities_close(&jobs);
    grid_events_close(&events);
}

/* Whatever a meter says, at least a tenth of the stated load counts. */
static void follow_meter(const json_t *answer, const struct names *limits)
{
    const struct limit_load load = {BUDGET_W, 400, .drawn_w = 300};
    struct meter_reading reading = {0};
    struct site_meter meter = {0};
    struct error error;

    if (!meter_answer_read(answer, limits, &reading, &(struct warnings){0}, &error))
        return;
    for (int second = 1; second < 30; second++) {
        meter.latest = (struct meter_reading){reading.power_w + second, reading.parts};
        site_meter_update(&meter, (struct meter_terms){2, 0.1}, load, second);
        fuzz_require(isfinite(meter.counted_w) && meter.counted_w >= 0.1 * load.stated_w);
    }
}

/* The period is that of the seeds. */
static void report_history(struct document *document, const json_t *record)
{
    SCRATCH(arena);
    struct limits_history limits = {.arena = &arena};
    struct history history = {1782914398, .to_s = 1782914408};
    struct error error;

    fuzz_require(history_open(&history, &error));
    if (record_read(&(struct record_reader){&limits, &history, 0}, record, &error) &&
        limits_history_events(&limits, history.from_s, history.to_s, &arena, &history.events,
                              &error)) {
        json_auto_t *result =
            json_of_history_report(&(struct history_report){"s", false, &history, 3, BUDGET_W});

        fuzz_require(result);
        describe_history(document, &history, result);
    }
    history_close(&history);
}

void fuzz_file(const char *path)
{
    json_t *message = json_load_file(path, 0, NULL);
    struct site site = {&(struct fleet_limit){"site", BUDGET_W, NO_LIMIT}, 1,
                        .nodes = &(struct site_node){400, 0, SITE}};
    struct leader_record leader_record = {
        .handover = {&(struct node_bounds){0}, &(struct meter_record){0}}};
    static struct node_report report;
    DOCUMENT(document, NOWHERE, NULL);
    struct grant grant;
    struct error error;

    fuzz_require(names_add(&site.names, "a") == 0);
    if (read_report(message, &report))
        coordinate(&site, &report);
    if (read_grant(message, &grant))
        held_grants_accept(
            &(struct held_grants){.incarnation = grant.incarnation, .count = grant.gpu_count},
            &grant, grant.sent_s);
    read_leader_record(message, 1, &site, &leader_record, &error);
    inherit(&site, message);
    follow_meter(message, NULL);
    follow_meter(message, &site.names);
    describe_site(&document, message);
    report_history(&document, message);
    fuzz_render(&document);
    names_free(&site.names);
    json_decref(message);
}
