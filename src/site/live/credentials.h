/* A file of credentials, of which only the first line that is not blank counts. */
#pragma once

#include "base/error.h"

struct credentials {
    char line[4096]; /* without white space around it; empty if the file has none */
};

/* No error quotes the file. */
bool credentials_read(const char *path, struct credentials *credentials, struct error *error);

/* Cuts USER:PASSWORD at its first colon, and returns the password; or NULL without a colon. */
const char *credentials_split(struct credentials *credentials);
