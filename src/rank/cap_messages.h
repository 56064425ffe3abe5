/*
 * What ranks and their leader say once any of the job's GPUs is in a site:
 *
 *   rank to leader:  standing, whenever it changes
 *   leader to rank:  brief, whenever it changes, and again and again while it names a pause
 */
#pragma once

#include "base/message.h"
#include "daemon/client/claims.h"

#define PAUSE_LIFE_S 5 /* from the last brief that named it */

struct cap_status {
    bool leased;
    struct power_cap power_cap;
    long next_step; /* that its host will launch; kept fresh only while a pause is asked for */
    bool waiting;   /* before that step, with nothing left in its stream */
};

json_t *message_cap_status(const struct cap_status *cap_status);
bool read_cap_status(const json_t *message, struct cap_status *cap_status);

struct site_order {
    char run[RUN_NAME_SIZE];
    struct job_claims claims;
    long pause_step; /* before which hosts are to wait; 0 for none */
};

json_t *message_site_order(const struct site_order *site_order);
bool read_site_order(const json_t *message, struct site_order *site_order);
