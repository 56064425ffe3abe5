/* What `run --kernels` measured, as the two inputs of `plan kernels`. */
#pragma once

#include "policy/kernels/schedule_set.h"

bool book_write_table(const char *path, const struct book *set, struct error *error);
bool book_write_sequence(const char *path, const struct book *set, struct error *error);
