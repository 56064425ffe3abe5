/*
 * Stores records in the site's history, from a thread and a connection of its own, so that nothing
 * about JetStream holds up a grant. Records wait in memory until they are acknowledged.
 */
#pragma once

#include <jansson.h>

#include "site/live/dialing.h"

struct history_writer;

struct history_writer *history_writer_start(const struct broker_options *options, bool is_pilot,
                                            double kept_s, struct error *error);

/* A recorder's `store`. It never waits. When too many records do, the oldest are dropped. */
void history_writer_add(void *self, long day, json_t *record);

/* Adds what is now wrong. Returns whether any record may have been lost since the last call. */
bool history_writer_check(struct history_writer *writer, struct warnings *warnings);

/* Waits briefly for the last records, and returns whether all were stored. It may be NULL. */
bool history_writer_stop(struct history_writer *writer);
