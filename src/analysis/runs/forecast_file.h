/* A forecast as JSON: the keys of its event, which the summary has too. */
#pragma once

#include <jansson.h>

#include "analysis/runs/saving_forecast.h"

json_t *json_of_forecast(const struct saving_forecast *forecast);

/* A figure that is missing or impossible is left unknown. */
struct saving_forecast read_forecast(const json_t *object);
