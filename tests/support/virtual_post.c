#include "support/virtual_post.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_DELAY 3 /* lifetimes */

static bool befalls(struct virtual_site *site)
{
    return site->mishaps > 0 && random_uniform(&site->random) < site->mishaps;
}

/* Returns the letter's place, or NULL if it is lost. */
static struct letter *post(struct virtual_site *site, int node, int coordinator)
{
    if (site->broker_down || site->letter_count == LETTERS_MAX || befalls(site))
        return NULL;
    double delay_s = befalls(site)
                         ? LONGEST_DELAY * site->lifetime_s * square(random_uniform(&site->random))
                         : 0;
    struct letter *letter = &site->letters[site->letter_count++];

    letter->due_s = site->now_s + delay_s;
    letter->node = node;
    letter->coordinator = coordinator;
    letter->report = NULL;
    return letter;
}

void post_report(struct virtual_site *site, int node, int coordinator,
                 const struct node_report *report)
{
    size_t size = offsetof(struct node_report, jobs) + report->job_count * sizeof *report->jobs;

    for (int copies = 1 + befalls(site); copies > 0; copies--) {
        struct letter *letter =
            site->coordinators[coordinator].health == DOWN ? NULL : post(site, node, coordinator);

        if (!letter)
            continue;
        letter->report = malloc(sizeof *report);
        require(letter->report);
        memcpy(letter->report, report, size);
    }
}

void post_grant(struct virtual_site *site, int node, const struct grant *grant)
{
    for (int copies = 1 + befalls(site); copies > 0; copies--) {
        struct letter *letter = post(site, node, -1);

        if (letter)
            letter->grant = *grant;
    }
}

void post_deliver(struct virtual_site *site,
                  bool (*deliver)(struct virtual_site *, const struct letter *))
{
    int kept = 0;

    for (int i = 0; i < site->letter_count; i++) {
        const struct letter *letter = &site->letters[i];

        if (letter->due_s <= site->now_s && deliver(site, letter))
            free(letter->report);
        else if (kept++ != i)
            site->letters[kept - 1] = *letter;
    }
    site->letter_count = kept;
}

void post_clear(struct virtual_site *site)
{
    while (site->letter_count)
        free(site->letters[--site->letter_count].report);
}

static void copy_leader_record(const struct virtual_site *site, struct leader_record *to,
                               const struct leader_record *from, struct bounds_record *records)
{
    if (records)
        memcpy(records, from->records, site->site.names.count * sizeof *records);
    records = records ? records : to->records;
    *to = *from;
    to->records = records;
}

static bool swap(struct virtual_site *site, const struct leader_record *leader_record)
{
    if (leader_record->revision != site->stored.leader_record.revision)
        return false;
    copy_leader_record(site, &site->stored.leader_record, leader_record, site->stored.records);
    site->stored.leader_record.revision++;
    return true;
}

/* A write that was held up lands as the store is next asked. */
static bool reach(struct virtual_coordinator *asker, struct error *error)
{
    struct virtual_site *site = asker->site;

    if (site->broker_down || asker->cut_off || befalls(site))
        return fail(error, "the store is away");
    if (site->delayed.leader_record.holder && befalls(site)) {
        swap(site, &site->delayed.leader_record);
        site->delayed.leader_record.holder = 0;
    }
    return true;
}

bool store_read(void *self, struct leader_record *leader_record, bool with_records,
                struct error *error)
{
    struct virtual_site *site = ((struct virtual_coordinator *)self)->site;

    if (!reach(self, error))
        return false;
    copy_leader_record(site, leader_record, &site->stored.leader_record,
                       with_records ? leader_record->records : NULL);
    return true;
}

bool store_write(void *self, struct leader_record *leader_record, struct error *error)
{
    struct virtual_site *site = ((struct virtual_coordinator *)self)->site;

    if (!reach(self, error))
        return false;
    if (befalls(site)) {
        copy_leader_record(site, &site->delayed.leader_record, leader_record,
                           site->delayed.records);
        return fail(error, "the write is on its way");
    }
    if (!swap(site, leader_record) || befalls(site))
        return fail(error, "the write was refused, or its answer lost");
    leader_record->revision++;
    return true;
}
