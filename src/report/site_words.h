/* What the terminal and the page both say of a live site. Its JSON may lack anything. */
#pragma once

#include <jansson.h>

#include "base/phrase.h"
#include "tables/json_fields.h"

struct sentence say_site_state(const json_t *site);
struct sentence say_site_record(const json_t *site);
struct sentence say_site_event(const json_t *site, const json_t *event);
struct sentence say_site_trouble(const json_t *trouble);
struct sentence say_site_limit(const json_t *limit);

enum { JOB_CELLS = 8 };

struct job_row {
    struct phrase cells[JOB_CELLS];
};

/* With NULL, the headings. */
struct job_row site_job_row(const json_t *site, const json_t *job);

#define LOSS_NOTE \
    "Limits and power are each GPU's. Speed and lost time are predicted from the curve."
