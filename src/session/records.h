/* What a leader tells the user and writes down as it goes. */
#pragma once

#include "session/leader.h"

/* Call after each step. A record that cannot be kept costs the job nothing, so it only warns. */
void keep_records(struct leader *leader);
