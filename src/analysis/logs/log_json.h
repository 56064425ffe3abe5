/* A log in JSON, which is one document or several in a row. */
#pragma once

#include "analysis/logs/log_reader.h"
#include "base/json.h"

bool log_json_load(struct log_reader *reader, char **text, struct error *error);

/* During each call, the stream's line is that of a document with a line of its own, or else 0. */
bool log_json_each(struct log_reader *reader, const char *text,
                   bool (*take)(void *context, json_t *document, struct error *error),
                   void *context, struct error *error);
