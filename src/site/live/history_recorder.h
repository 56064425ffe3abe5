/* Turns a coordinator's samples into the records of its site's history. It is told the time. */
#pragma once

#include "site/live/history_records.h"

enum { READINGS_SPAN_S = 10 };

/* A day is counted from 1970 in UTC, and no record of readings or jobs lies in two. */
enum { LIMITS_DAY = -1 };

/* Initialise the first two fields, and zero the rest. */
struct history_recorder {
    void (*store)(void *self, long day, json_t *record); /* takes the record, which may be NULL */
    void *self;
    bool limits_are_due; /* the caller may set this, if the last record of them may be lost */

    struct site_sample held;
    struct site_sample second; /* that is under way */
    double covered_s;          /* of that second */
    struct site_sample readings[READINGS_SPAN_S];
    int reading_count;
    bool simulated;
    double event_start_s; /* of the event in force in the latest second, or 0 */

    struct job_losses jobs;
    struct time_span jobs_span;

    int first_limit; /* of those last recorded */
    uint64_t limits_hash;
    double limits_due_s;
};

/* Call after each round. The previous sample is taken to have held until this one. */
void history_record(struct history_recorder *recorder, const struct coordinator *coordinator,
                    struct site_sample sample, const struct curtailments *limits);

/* Stores what it has gathered, and frees that. */
void history_recorder_flush(struct history_recorder *recorder);
