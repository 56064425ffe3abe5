#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"

static const struct command *const commands[] = {
    &run_command,           &measure_command,
    &doctor_command,        &analyze_command,
    &compare_command,       &simulate_command,
    &plan_pipeline_command, &plan_kernels_command,
    &calibrate_command,     &predict_command,
    &control_sweep_command, &control_steer_command,
    &control_train_command, &control_evaluate_command,
    &fleet_size_command,    &fleet_allocate_command,
    &fleet_serve_command,   &fleet_status_command,
    &status_command,        &reset_command,
};

static void print_commands(FILE *out)
{
    fputs("Usage: wattshed COMMAND [OPTION]...\n\n"
          "Cuts the energy of GPU training at the same speed.\n\nCommands:\n",
          out);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-18s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nwattshed COMMAND --help lists a command's options.\n", out);
}

/* The words in `name` if the arguments start with them, else 0. */
static int words_matched(const char *name, char **arguments)
{
    int words = 0;

    for (; *name; words++) {
        const char *word = arguments[words];
        size_t length = strcspn(name, " ");
        if (!word || strlen(word) != length || !text_starts_with(name, word))
            return 0;
        name += length + (name[length] == ' ');
    }
    return words;
}

int main(int argc, char **argv)
{
    struct error error;

    if (argc < 2) {
        print_commands(stderr);
        return EXIT_BAD_INPUT;
    }
    for (int i = 0; i < COUNT_OF(commands); i++) {
        int words = words_matched(commands[i]->name, argv + 1);
        if (words)
            return command_main("wattshed", commands[i], argv + 1 + words);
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
