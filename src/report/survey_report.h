/* A survey of power as text, as JSON and as a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "analysis/survey.h"
#include "base/phrase.h"

/* What the GPUs used, and whether they kept to the budget. */
struct sentence say_survey(const struct survey *survey);

/* Whether any window has a share over the budget to show. */
bool survey_judges_budget(const struct survey *survey);

void text_print_survey(FILE *out, const struct survey *survey);

json_t *json_of_survey(const struct survey *survey);

/* The parts of a page: tiles, within <div class='tiles'>, and all that comes below them. */
void page_survey_tiles(FILE *out, const struct survey *survey);
void page_survey_details(FILE *out, const struct survey *survey);
