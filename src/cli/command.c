#include "cli/command.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void say(const char *format, ...)
{
    char line[4 * MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* One write, so that the line stays whole among a job's own output. */
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void say_line(const char *text)
{
    say("%s", text);
}

int complain(const struct error *error)
{
    say_line(error->text);
    return error->bad_input ? EXIT_BAD_INPUT : EXIT_FAILED;
}

const struct option *command_find_option(const struct command *command, const char *argument)
{
    size_t length = strcspn(argument, "=");

    for (const struct option *option = command->options; option->name; option++) {
        if (length == 2 && argument[1] == option->letter)
            return option;
        if (argument[1] == '-' && length == 2 + strlen(option->name) &&
            text_starts_with(argument + 2, option->name))
            return option;
    }
    return NULL;
}

static bool store(const struct option *option, const char *value, void *settings,
                  struct error *error)
{
    void *field = (char *)settings + option->offset;
    struct text_list *list = field;
    struct error fault;
    double count;

    switch (option->kind) {
    case FLAG:
        *(bool *)field = true;
        return !value || refuse(error, "--%s takes no value", option->name);
    case TEXT:
        *(const char **)field = value;
        return true;
    case TEXTS:
        if (list->count == REPEATS_MAX)
            return refuse(error, "--%s is given over %d times", option->name, REPEATS_MAX);
        list->items[list->count++] = value;
        return true;
    case QUANTITY:
        *(double *)field = NAN;
        return !value || quantity_parse(value, option->dimension, field, &fault) ||
               refuse(error, "--%s %s", option->name, fault.text);
    case COUNT:
        if (!quantity_parse(value, WHOLE, &count, &fault))
            return refuse(error, "--%s %s", option->name, fault.text);
        *(int *)field = (int)count;
        return count > 0 || refuse(error, "--%s must be above zero", option->name);
    }
    return false;
}

/* Takes the option at `*next` and its value, and moves past them. */
static bool take_option(const struct command *command, char ***next, void *settings,
                        struct error *error)
{
    const char *argument = *(*next)++, *value = strchr(argument, '=');
    const struct option *option = command_find_option(command, argument);

    if (!option)
        return refuse(error, "there is no option %s (see --help)", argument);
    if (value)
        value++;
    else if (option->kind != FLAG && **next && !text_starts_with(**next, "--"))
        value = *(*next)++;
    if (option->kind != FLAG && (!value || !*value))
        return refuse(error, "--%s needs a value (write --%s %s)", option->name, option->name,
                      option->value);
    return store(option, value, settings, error);
}

bool command_parse(const struct command *command, char **arguments, void *settings, bool *help,
                   struct error *error)
{
    bool may_wrap = command->operand_count == MAY_WRAP_COMMAND, options_ended = false;
    int count = 0;

    for (const struct option *option = command->options; option->name; option++)
        if ((option->kind == QUANTITY || option->fallback) &&
            !store(option, option->fallback, settings, error))
            return false;
    for (char **next = arguments; *next;) {
        if (options_ended || **next != '-' || !(*next)[1]) {
            arguments[count++] = *next++;
            options_ended |= command_wraps(command);
        } else if (strcmp(*next, "--") == 0) {
            options_ended = true;
            next++;
        } else if (strcmp(*next, "--help") == 0 || strcmp(*next, "-h") == 0) {
            *help = true;
            return true;
        } else if (!take_option(command, &next, settings, error)) {
            return false;
        }
    }
    arguments[count] = NULL;
    if (command->operand_count < 0 ? may_wrap || count > 0 : count == command->operand_count)
        return true;
    return refuse(error, "expected %s (see --help)",
                  *command->operands ? command->operands : "only options");
}

bool list_next(const char **list, struct item *item)
{
    struct item whole;

    if (!*list)
        return false;
    int length = (int)strcspn(*list, ",");
    text_format(whole.text, sizeof whole.text, "%.*s", length, *list);
    TEXT_COPY(item->text, text_trim(whole.text));
    *list = (*list)[length] ? *list + length + 1 : NULL;
    return true;
}
