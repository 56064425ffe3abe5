/* The URLs of NATS servers, each [SCHEME://][SECRET@]ADDRESS, where an address is HOST[:PORT]. */
#pragma once

#include "base/error.h"

enum { URLS_MAX = 16, URLS_TEXT_SIZE = 4096, ADDRESS_SIZE = 272 };

/* A comma-separated list of NATS servers. Do not copy it: the items point into the text. */
struct urls {
    int count;
    const char *items[URLS_MAX];
    bool ask_for_tls; /* some begin with tls:// */
    char text[URLS_TEXT_SIZE];
};

/* The caller puts the list's name before an error's text. */
bool urls_read(const char *list, struct urls *urls, struct error *error);

struct shown_urls {
    char text[MESSAGE_SIZE];
};

/* The list must have passed urls_read. */
struct shown_urls urls_without_secrets(const char *list);

struct url {
    const char *scheme; /* with its ://, or empty */
    bool has_secret;
    const char *address; /* the end of the text */
};

struct url url_split(const char *text);

bool address_is_valid(const char *address);

struct host_name {
    char text[ADDRESS_SIZE];
};

struct host_name address_host(const char *address);

/* Whether its host resolves, and to nothing but loopback. */
bool address_is_loopback(const char *address);
