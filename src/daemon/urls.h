/* A list of NATS servers, with commas between them. No password in it is ever shown. */
#pragma once

#include "base/error.h"

bool urls_check(const char *urls, struct error *error);

struct shown_urls {
    char text[MESSAGE_SIZE];
};

/* Of a list that has passed that check. */
struct shown_urls urls_without_secrets(const char *urls);
