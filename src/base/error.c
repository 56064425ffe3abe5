#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

/* Messages quote what users wrote, which must not reach a terminal as control codes. */
PRINTF_LIKE(2, 0)
static void format_message(char text[static MESSAGE_SIZE], const char *format, va_list arguments)
{
    vsnprintf(text, MESSAGE_SIZE, format, arguments);
    text_make_printable(text);
}

void error_set(struct error *error, bool bad_input, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    format_message(error->text, format, arguments);
    va_end(arguments);
    error->bad_input = bad_input;
}

void error_prefix(struct error *error, const char *format, ...)
{
    const struct error cause = *error;
    char prefix[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    format_message(prefix, format, arguments);
    va_end(arguments);
    error_set(error, cause.bad_input, "%s: %s", prefix, cause.text);
}

bool warnings_hold(const struct warnings *warnings, const char *text)
{
    for (int i = 0; i < warnings->count; i++)
        if (strcmp(warnings->text[i], text) == 0)
            return true;
    return false;
}

void warn(struct warnings *warnings, const char *format, ...)
{
    va_list arguments;

    if (warnings->count == WARNINGS_MAX)
        return;
    char *text = warnings->text[warnings->count];
    va_start(arguments, format);
    format_message(text, format, arguments);
    va_end(arguments);

    warnings->count += !warnings_hold(warnings, text);
}

void warnings_add(struct warnings *warnings, const struct warnings *more)
{
    for (int i = 0; i < more->count; i++)
        warn(warnings, "%s", more->text[i]);
}
