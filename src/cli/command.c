#include "cli/command.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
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

int complain(const struct error *error)
{
    say("%s", error->text);
    return error->bad_input ? EXIT_BAD_INPUT : EXIT_FAILED;
}

static void print_help(const char *title, const struct command *command)
{
    printf("Usage: %s [OPTION]...%s%s\n\n%s.\n\nOptions:\n", title, *command->operands ? " " : "",
           command->operands, command->summary);
    for (const struct option *option = command->options; option->name; option++) {
        char form[64], letter[8] = "";
        if (option->letter)
            text_format(letter, sizeof letter, "-%c, ", option->letter);
        text_format(form, sizeof form, "%s--%s %s", letter, option->name,
                    option->value ? option->value : "");
        printf("  %-23s%s", form, option->help);
        if (option->fallback)
            printf(" (default %s)", option->fallback);
        putchar('\n');
    }
    printf("  %-23s%s\n", "-h, --help", "show this help");
}

static const struct option *find_option(const struct command *command, const char *argument)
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
    const struct option *option = find_option(command, argument);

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

/* Leaves the operands at the start of `arguments`. A wrapped command keeps its own options. */
static bool parse(const struct command *command, char **arguments, void *settings, bool *help,
                  struct error *error)
{
    bool may_wrap = command->operand_count == MAY_WRAP_COMMAND;
    bool wraps = may_wrap || command->operand_count == WRAPS_COMMAND, options_ended = false;
    int count = 0;

    for (const struct option *option = command->options; option->name; option++)
        if ((option->kind == QUANTITY || option->fallback) &&
            !store(option, option->fallback, settings, error))
            return false;
    for (char **next = arguments; *next;) {
        if (options_ended || **next != '-' || !(*next)[1]) {
            arguments[count++] = *next++;
            options_ended |= wraps;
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

int command_main(const char *program, const struct command *command, char **arguments)
{
    SCRATCH(scratch);
    void *settings = arena_alloc(&scratch, 1, command->settings_size);
    struct error error = {.text = "out of memory"};
    int status = EXIT_DONE;
    bool help = false;
    char title[64];

    if (!settings || !parse(command, arguments, settings, &help, &error))
        return complain(&error);
    text_format(title, sizeof title, "%s%s%s", program, *command->name ? " " : "", command->name);
    if (help)
        print_help(title, command);
    else
        status = command->run(settings, arguments);

    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    say("cannot write to standard output: %s", strerror(errno));
    return EXIT_FAILED;
}
