/*
 * What ranks and their leader say once any of the job's GPUs is in a site:
 *
 *   rank to leader:  standing, whenever it changes
 *   leader to rank:  brief, whenever it changes, and again and again while it names a pause
 */
#pragma once

#include "fleet/grant.h"
#include "wire/message.h"

#define PAUSE_LIFE_S 5 /* from the last brief that named it */

struct standing {
    bool leased;
    struct ration ration;
    long next_step; /* that its host will launch; kept fresh only while a pause is asked for */
    bool waiting;   /* before that step, with nothing left in its stream */
};

json_t *message_standing(const struct standing *standing);
bool read_standing(const json_t *message, struct standing *standing);

struct brief {
    char run[RUN_NAME_SIZE];
    struct job_claims claims;
    long pause_step; /* before which hosts are to wait; 0 for none */
};

json_t *message_brief(const struct brief *brief);
bool read_brief(const json_t *message, struct brief *brief);
