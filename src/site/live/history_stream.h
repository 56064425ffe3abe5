/*
 * A site's history in JetStream: the stream wattshed-SITE-history. Its subjects are
 * wattshed.SITE.history.KIND.DAY and wattshed.SITE.history.KIND.limits, where KIND is "live" or
 * "pilot". So a period is read by its days, however late their records were stored.
 */
#pragma once

#include "site/live/history_records.h"
#include "site/live/store.h"

/* Makes the stream, or gives it the bucket's replicas and at least `kept_s`. It never shortens. */
bool history_stream_prepare(struct store *store, double kept_s, struct warnings *warnings,
                            struct error *error);

/* `day` may be LIMITS_DAY. */
struct subject history_subject(const struct broker *broker, bool is_pilot, long day);

/* Passes each record of a subject to the reader. The store needs only its first two fields. */
bool history_stream_read(struct store *store, struct subject subject, struct record_reader *reader,
                         struct error *error);
