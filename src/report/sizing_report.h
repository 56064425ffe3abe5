/* A site's sizing as text, JSON and a page. */
#pragma once

#include <jansson.h>

#include "base/phrase.h"
#include "report/grid.h"
#include "site/sizing.h"

void text_print_sizing(FILE *out, const struct sizing *sizing);
json_t *json_of_sizing(const struct sizing *sizing);
bool html_write_sizing(const char *path, const struct sizing *sizing,
                       const struct warnings *warnings, struct error *error);

/* What the text and the page share. */
extern const char *const arrangement_names[ARRANGEMENTS];

struct sentence say_worst_cases(const struct sizing *sizing);
struct sentence say_capacity(const struct sizing *sizing);
struct sentence say_savings(const struct sizing *sizing);
struct sentence say_staggering(const struct sizing *sizing);
struct sentence say_site_energy(const struct sizing *sizing);
void grid_of_peaks(struct grid *grid, const struct sizing *sizing);
void grid_of_savings(struct grid *grid, const struct sizing *sizing);

static inline const char *sizing_basis(const struct sizing *sizing)
{
    return sizing->mix.simulated ? "simulated" : "predicted";
}
