/*
 * libcurl, loaded on first use. Linking it, with the thirty libraries that it brings, would double
 * the time that every command takes to start. The wheel has a small static one instead.
 */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
    X(global_init) X(free) X(slist_append) X(slist_free_all) \
    X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_getinfo) X(easy_escape) X(easy_strerror) \
    X(multi_init) X(multi_cleanup) X(multi_add_handle) X(multi_remove_handle) X(multi_perform) \
    X(multi_info_read) X(url) X(url_cleanup) X(url_set) X(url_get)
/* clang-format on */

struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(DECLARE)
#undef DECLARE
};

extern struct libcurl curl;

/* Fills in `curl`, unless it has already. Only one thread may call this. */
bool libcurl_load(struct error *error);
