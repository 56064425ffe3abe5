/* The report of a power log. A job's own figures can go between its parts. */
#pragma once

#include <jansson.h>

#include "analysis/survey.h"
#include "report/document.h"

/* What the GPUs used and whether they kept to the budget, ending with the headline figures. */
void describe_survey_summary(struct document *document, const struct survey *survey);

/* How it was measured, in a list of facts. */
void describe_survey_facts(struct document *document, const struct survey *survey);

/* Peaks, ramps, oscillations, phases and GPUs. */
void describe_survey_details(struct document *document, const struct survey *survey);

json_t *json_of_survey(const struct survey *survey);
