/* What `fleet serve` and `fleet status` share. */
#pragma once

#include "cli/commands.h"
#include "site/live/broker.h"

/* clang-format off */
#define OPTIONS_BROKER \
    {OPTION("nats", "URLS", TEXT, broker.servers, "the NATS servers, with commas between them"), \
     .fallback = "nats://127.0.0.1:4222"}, \
    {OPTION("site", "NAME", TEXT, broker.site, "tells sites on one broker apart"), .fallback = DEFAULT_SITE}, \
    {OPTION("credentials", "FILE", TEXT, broker.credentials, "a .creds file, or a line of USER:PASSWORD")}, \
    {OPTION("tls-ca", "FILE", TEXT, broker.ca, "the authority that vouches for the servers")}, \
    {OPTION("tls-certificate", "FILE", TEXT, broker.certificate, "our own, if the servers ask for one")}, \
    {OPTION("tls-key", "FILE", TEXT, broker.key, "its key")}
/* clang-format on */

/* Prints a site's state, and writes its page if `html` is set. It takes over `site`. */
int report_site(json_t *site, bool json, const char *html, const struct warnings *warnings);
