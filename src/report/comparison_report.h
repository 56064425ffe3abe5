/* The report of a comparison of runs. Its page has a bounded size, however many runs there are. */
#pragma once

#include "analysis/compare/comparison.h"
#include "report/document.h"

void describe_comparison(struct document *document, const struct comparison *comparison);
json_t *json_of_comparison(const struct comparison *comparison);

/* Such as "padded token". */
const char *work_unit_name(enum work_unit unit);

/* Such as "precision=bf16 batch=4". It is printable. */
struct sentence trial_name(const struct trial_record *trial);

/* How a trial ended, such as "out of memory". */
struct phrase phrase_of_status(const struct trial_record *trial);
