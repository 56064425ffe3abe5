#include "cli/program.h"

#include <errno.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/text.h"
#include "cli/completion.h"
#include "cli/help.h"
#include "cli/manual.h"

static bool is(const char *argument, const char *word)
{
    return argument && strcmp(argument, word) == 0;
}

/* What follows the words of `name` if the arguments start with them, else NULL. */
static char **match_name(const char *name, char **arguments)
{
    for (; *name; arguments++) {
        size_t length = strcspn(name, " ");
        if (!*arguments || strlen(*arguments) != length || !text_starts_with(name, *arguments))
            return NULL;
        name += length + (name[length] == ' ');
    }
    return arguments;
}

const struct command *program_find_command(const struct program *program, char ***arguments)
{
    for (int i = 0; i < program->command_count; i++) {
        char **rest = match_name(program->commands[i]->name, *arguments);
        if (rest) {
            *arguments = rest;
            return program->commands[i];
        }
    }
    return NULL;
}

bool command_is_in_group(const struct command *command, const char *word)
{
    return text_starts_with(command->name, word) && command->name[strlen(word)] == ' ';
}

static int run_command(const struct program *program, const struct command *command,
                       char **arguments, bool help)
{
    SCRATCH(scratch);
    void *settings = arena_alloc(&scratch, 1, command->settings_size + 1);
    struct error error = {.text = "out of memory"};

    if (!help && (!settings || !command_parse(command, arguments, settings, &help, &error)))
        return complain(&error);
    if (!help)
        return command->run(settings, arguments);
    help_print_command(stdout, program, command);
    return EXIT_DONE;
}

static bool is_help(const char *argument)
{
    return is(argument, "--help") || is(argument, "-h");
}

/* For arguments that name no command, or only the first word of some. */
static int list_commands(const struct program *program, char **arguments, bool help)
{
    const char *group = NULL;

    for (int i = 0; *arguments && i < program->command_count; i++)
        if (command_is_in_group(program->commands[i], *arguments))
            group = *arguments;

    const char *unknown = arguments[group != NULL];
    help = unknown ? is_help(unknown) : help;
    if (unknown && !help)
        say("there is no command \"%s%s%.60s\"", group ? group : "", group ? " " : "", unknown);
    help_print_program(help ? stdout : stderr, program, group);
    return help ? EXIT_DONE : EXIT_BAD_INPUT;
}

static int dispatch(const struct program *program, char **arguments)
{
    struct error error;

    if (is(*arguments, "--version")) {
        printf("%s " WATTSHED_VERSION "\n", program->name);
        return EXIT_DONE;
    }
    /* These two are for the build and for shells. */
    if (is(*arguments, "--manual") && arguments[1] && *arguments[1])
        return manual_write(program, arguments[1], &error) ? EXIT_DONE : complain(&error);
    if (is(*arguments, "--complete") && arguments[1]) {
        complete(program, arguments + 1);
        return EXIT_DONE;
    }

    bool help = is(*arguments, "help");
    arguments += help;
    const struct command *command = program_find_command(program, &arguments);
    return command ? run_command(program, command, arguments, help)
                   : list_commands(program, arguments, help);
}

int program_main(const struct program *program, char **arguments)
{
    int status = dispatch(program, arguments);

    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    say("cannot write to standard output: %s", strerror(errno));
    return EXIT_FAILED;
}
