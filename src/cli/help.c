#include "cli/help.h"

#include "base/text.h"

enum { LINE_WIDTH = 80, OPTION_COLUMN = 26, COMMAND_COLUMN = 20 };

struct help_text help_title(const struct program *program, const struct command *command)
{
    struct help_text title;

    text_format(title.text, sizeof title.text, "%s%s%s", program->name, *command->name ? " " : "",
                command->name);
    return title;
}

struct help_text help_form(const struct option *option)
{
    struct help_text form = {""};

    if (option->letter)
        TEXT_APPEND(form.text, "-%c, ", option->letter);
    TEXT_APPEND(form.text, "--%s", option->name);
    if (option->value)
        TEXT_APPEND(form.text, " %s", option->value);
    return form;
}

struct help_text help_meaning(const struct option *option)
{
    struct help_text meaning;

    TEXT_COPY(meaning.text, option->help);
    if (option->fallback)
        TEXT_APPEND(meaning.text, " (default %s)", option->fallback);
    return meaning;
}

/* Prints words from column `indent`, where the line already stands, and keeps them right of it. */
static void print_wrapped(FILE *out, const char *text, int indent)
{
    for (int column = indent; *text;) {
        int length = (int)strcspn(text, " ");

        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length + (text[length] == ' ');
    }
    putc('\n', out);
}

static void print_entry(FILE *out, const char *name, const char *meaning, int column)
{
    fprintf(out, "  %-*s ", column - 3, name);
    print_wrapped(out, meaning, column);
}

static void print_paragraphs(FILE *out, const char *summary, const char *details)
{
    fprintf(out, "\n%s.\n", summary);
    if (details) {
        putc('\n', out);
        print_wrapped(out, details, 0);
    }
}

void help_print_command(FILE *out, const struct program *program, const struct command *command)
{
    bool has_options = command->options->name;

    fprintf(out, "Usage: %s%s%s%s\n", help_title(program, command).text,
            has_options ? " [OPTION]..." : "", *command->operands ? " " : "", command->operands);
    print_paragraphs(out, command->summary, command->details);
    if (has_options)
        fputs("\nOptions:\n", out);
    for (const struct option *option = command->options; option->name; option++)
        if (option->help)
            print_entry(out, help_form(option).text, help_meaning(option).text, OPTION_COLUMN);
    if (command->example)
        fprintf(out, "\nExample:\n  %s\n", command->example);
}

void help_print_program(FILE *out, const struct program *program, const char *group)
{
    fprintf(out, "Usage: %s COMMAND [OPTION]...\n", program->name);
    if (!group)
        print_paragraphs(out, program->summary, program->details);
    fputs("\nCommands:\n", out);
    for (int i = 0; i < program->command_count; i++) {
        const struct command *command = program->commands[i];
        if (!group || command_is_in_group(command, group))
            print_entry(out, command->name, command->summary, COMMAND_COLUMN);
    }
    if (!group) {
        fputs("\nEnvironment:\n", out);
        for (const struct variable *variable = program->variables; variable->name; variable++)
            print_entry(out, variable->name, variable->meaning, OPTION_COLUMN);
    }
    fprintf(out, "\n%s COMMAND --help describes a command, and --version gives the version.\n",
            program->name);
}
