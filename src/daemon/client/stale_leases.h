/* What any user can tell from the daemons' journal, without a daemon to ask. */
#pragma once

#include "base/error.h"

#define JOURNAL_FOLDER "journal" /* within the runtime folder */
#define ENTRY_SUFFIX ".lease"

/* Settings do not survive a reboot, so nor do the journal's entries. It is empty if unknown. */
enum { BOOT_ID_SIZE = 40 };
void read_boot_id(char id[static BOOT_ID_SIZE]);

/* Whether a daemon is listening there. */
bool is_served(const char *socket_path);

/*
 * Counts the leases whose daemons died before they could restore their GPUs. If there are any,
 * `report` says so, and what to do.
 */
int count_stale_leases(struct error *report);
