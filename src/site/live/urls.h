/* A list of NATS servers, with commas between them. No password in it is ever shown. */
#pragma once

#include "base/error.h"

enum { URLS_MAX = 16, URLS_TEXT_SIZE = 4096 };

/* It must not be copied, since the items point into the text. */
struct urls {
    int count;
    const char *items[URLS_MAX];
    bool ask_for_tls; /* some begin with tls:// */
    char text[URLS_TEXT_SIZE];
};

/* An error's text is to follow the list's name. */
bool urls_read(const char *list, struct urls *urls, struct error *error);

struct shown_urls {
    char text[MESSAGE_SIZE];
};

/* Of a list that has been read without error. */
struct shown_urls urls_without_secrets(const char *list);
