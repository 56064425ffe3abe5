/* `doctor --exercise`, which shares its settings with the rest of `doctor`. */
#pragma once

#include <stdbool.h>

struct settings {
    const char *html, *gpus, *output;
    bool json, exercise, yes, sudo;
};

/* Returns the exit status. */
int run_exercise(const struct settings *settings);
