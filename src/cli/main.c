#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"

static const struct command *const commands[] = {
    &run_command, &simulate_command, &plan_pipeline_command, &calibrate_command, &predict_command,
};

static void print_commands(FILE *out)
{
    fputs("Usage: wattshed COMMAND [OPTION]...\n\n"
          "Cuts the energy of GPU training at the same speed.\n\nCommands:\n",
          out);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-16s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nwattshed COMMAND --help lists a command's options.\n", out);
}

/* If the arguments start with the words of `name`, returns those that follow. */
static char **after_name(const char *name, char **arguments)
{
    for (; *name; arguments++) {
        size_t length = strcspn(name, " ");
        if (!*arguments || strlen(*arguments) != length || !text_starts_with(name, *arguments))
            return NULL;
        name += length + (name[length] == ' ');
    }
    return arguments;
}

int main(int argc, char **argv)
{
    struct error error;

    if (argc < 2) {
        print_commands(stderr);
        return EXIT_BAD_INPUT;
    }
    for (int i = 0; i < COUNT_OF(commands); i++) {
        char **arguments = after_name(commands[i]->name, argv + 1);
        if (arguments)
            return command_main("wattshed", commands[i], arguments);
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("wattshed " WATTSHED_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_commands(stdout);
        return EXIT_DONE;
    }
    error_set(&error, true, "there is no command \"%s\"", argv[1]);
    complain(&error);
    print_commands(stderr);
    return EXIT_BAD_INPUT;
}
