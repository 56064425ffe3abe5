/* Asks a Prometheus server for the readings of a site's meters, once a second. It never waits. */
#pragma once

#include "site/other_loads.h"

/* Any may be NULL, and all are for a site without meters. */
struct prometheus_options {
    const char *url, *ca;
    const char *credentials; /* a file with a line of USER:PASSWORD, or with a bearer token */
    const char *site_query, *racks_query;
};

struct meter_query {
    const char *option, *text;
    struct http *http;
    bool asking;
    double due_s;
    struct warnings warnings; /* about its latest answer */
};

struct prometheus {
    struct prometheus_options options;
    struct names limits; /* in the site's order */
    struct meter_query of_site, of_racks;
};

/* Fails for wrong options or files, but not for a server that is away. Close it even then. */
bool prometheus_open(struct prometheus *prometheus, const struct prometheus_options *options,
                     const struct site *site, struct error *error);
void prometheus_close(struct prometheus *prometheus);

/* Call in each round. It gives each meter its latest reading. */
void prometheus_poll(struct prometheus *prometheus, struct site_meter *meters, double now_s);

void prometheus_warn(const struct prometheus *prometheus, struct warnings *warnings);
