/* Shares out each moment of one GPU's time among the activities that were running. */
#pragma once

#include "analysis/traces/breakdown.h"

/* `accounts` holds the account of each of the trace's kernels. Adds to those, and to the slices. */
bool apportion_rank(struct breakdown *breakdown, struct rank_account *rank,
                    struct kernel_account *const *accounts, struct error *error);
