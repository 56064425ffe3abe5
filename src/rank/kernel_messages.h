/*
 * The messages of `run --kernels`. They share one type, and have one of these keys:
 *
 *   rank to leader:  timing; untraced, with the reason
 *   leader to rank:  region schedule, before the first order that names it
 */
#pragma once

#include "base/message.h"
#include "policy/kernels/region_schedule.h"

json_t *message_timing(const struct timing *timing);

/* The launches' names are the message's. */
bool read_timing(const json_t *message, struct arena *arena, struct timing *timing);

json_t *message_untraced(const char *reason);
const char *read_untraced(const json_t *message);

json_t *message_region_schedule(const struct region_schedule *region_schedule);
bool read_region_schedule(const json_t *message, struct region_schedule *region_schedule);
