/* The files of a run folder, and the one that says what kind of folder it is. */
#pragma once

#include "base/error.h"

enum { RUN_VERSION = 1 }; /* of the whole folder */

#define RUN_FILE "run.json"
#define STEPS_FILE "steps.csv"
#define POWER_FILE "power.csv"
#define EVENTS_FILE "events.jsonl"
#define TURNS_FILE "turns.jsonl"
#define SUMMARY_FILE "summary.json"

/* What RUN_FILE says. The version is NAN without one. */
struct run_cover {
    double version;
    bool simulated;
};

/* Both refuse the folder of a later Wattshed. */
bool run_read_cover(const char *folder, struct run_cover *cover, struct error *error);
bool run_check_version(const char *folder, struct error *error);
