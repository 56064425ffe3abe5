/*
 * The one error convention: a function that can fail returns false (or NULL) and describes the
 * failure in the `struct error` that it was given. Only a program's own code prints or exits.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

enum { MESSAGE_SIZE = 512, WARNINGS_MAX = 16 };

/* Every refusal for want of privilege has these words, by which another process knows it. */
#define ADMINISTRATOR "an administrator"

struct error {
    char text[MESSAGE_SIZE];
    bool bad_input; /* what the user gave is at fault, rather than the machine */
};

void error_set(struct error *error, bool bad_input, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "prefix: " before the message. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* `return fail(...)` when something went wrong, and `return refuse(...)` for bad input. */
#define fail(error, ...) (error_set(error, false, __VA_ARGS__), false)
#define refuse(error, ...) (error_set(error, true, __VA_ARGS__), false)
#define fail_memory(error) fail(error, "out of memory")

/* `return fail_at(...)` passes on an error with a prefix that says where it happened. */
#define fail_at(error, ...) (error_prefix(error, __VA_ARGS__), false)

struct warnings {
    int count;
    char text[WARNINGS_MAX][MESSAGE_SIZE];
};

/*
 * Adds a warning, unless the list holds the same one already or is full. The symbol is hidden, so
 * that shared libraries which call the C library's warn() do not get this one.
 */
__attribute__((visibility("hidden"))) void warn(struct warnings *warnings, const char *format, ...)
    PRINTF_LIKE(2, 3);
void warnings_add(struct warnings *warnings, const struct warnings *more);
bool warnings_hold(const struct warnings *warnings, const char *text);
