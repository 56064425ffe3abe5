/* What `run --kernels` measured, as the two inputs of `plan kernels`. */
#pragma once

#include "policy/kernels/schedule_set.h"

bool schedule_set_write_table(const char *path, const struct schedule_set *set,
                              struct error *error);
bool schedule_set_write_sequence(const char *path, const struct schedule_set *set,
                                 struct error *error);
