/* Does without clock changes that cost more than they save. */
#pragma once

#include "plan/judge.h"

/* Tries each clock of the first operation's curve for the whole step. */
void try_single_clocks(struct judge *judge);

/*
 * Gives each stretch of one clock in the best plan a neighbour's clock, until no such merger gains.
 * Each is judged by a whole step, so a large graph spends `most_work` before that.
 */
void drop_changes(struct judge *judge, long most_work);
