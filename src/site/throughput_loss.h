/* Keeps account of what each job gives up, from one roll to the next. */
#pragma once

#include "site/job_list.h"

enum { DEPARTURES_MAX = 64 };

/* Of the jobs that have left the roll, those that lost most. One that returns goes on from here. */
struct departures {
    int count;
    struct departure {
        char name[JOB_NAME_SIZE];
        int gpus;
        bool assumed;
        struct throughput_loss throughput_loss;
    } items[DEPARTURES_MAX];
};

void throughput_loss_carry(const struct roll *from, struct roll *to, struct departures *departures);

/* A job goes at the pace of its lowest limit, which for an observer is only its share. */
double job_limit_w(const struct site_job *job, const struct tab *tabs, bool observing);

void throughput_loss_add(struct roll *roll, const struct tab *tabs, bool observing, bool curtailed,
                         double seconds);
