#include "cli/help.h"

#include <ctype.h>
#include <time.h>

#include "base/environment.h"
#include "base/phrase.h"

enum { LINE_WIDTH = 80, OPTION_COLUMN = 26, COMMAND_COLUMN = 20 };

/* "wattshed plan kernels" */
static struct phrase help_title(const struct program *program, const struct command *command)
{
    return phrase_format("%s%s%s", program->name, *command->name ? " " : "", command->name);
}

/* "-o, --output FILE" */
static struct phrase help_form(const struct option *option)
{
    struct phrase form = {""};

    if (option->letter)
        TEXT_APPEND(form.text, "-%c, ", option->letter);
    TEXT_APPEND(form.text, "--%s", option->name);
    if (option->value)
        TEXT_APPEND(form.text, " %s", option->value);
    return form;
}

static struct phrase help_meaning(const struct option *option)
{
    return option->fallback ? phrase_format("%s (default %s)", option->help, option->fallback)
                            : phrase_format("%s", option->help);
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

static void put_escaped(FILE *page, const char *text)
{
    for (; *text; text++)
        if (*text == '-')
            fputs("\\-", page);
        else if (*text == '\\')
            fputs("\\e", page);
        else
            putc(*text, page);
}

/* A line of text, which roff must not take for a request. */
static void put_line(FILE *page, const char *before, const char *text, const char *after)
{
    fprintf(page, "%s%s", before, *text == '.' || *text == '\'' ? "\\&" : "");
    put_escaped(page, text);
    fprintf(page, "%s\n", after);
}

static void put_entry(FILE *page, const char *name, const char *meaning)
{
    put_line(page, ".TP\n\\fB", name, "\\fR");
    put_line(page, "", meaning, "");
}

static struct phrase page_name(const struct program *program, const struct command *command)
{
    struct phrase name = help_title(program, command);

    for (char *blank; (blank = strchr(name.text, ' '));)
        *blank = '-';
    return name;
}

/* Reproducible builds give the date. */
static void put_title(FILE *page, const char *name, int section)
{
    const char *given = environment("SOURCE_DATE_EPOCH");
    time_t now = given ? strtoll(given, NULL, 10) : time(NULL);
    struct tm day = {0};
    char date[32];

    gmtime_r(&now, &day);
    strftime(date, sizeof date, "%Y-%m-%d", &day);
    fputs(".TH ", page);
    for (; *name; name++)
        putc(toupper((unsigned char)*name), page);
    fprintf(page, " %d %s \"Wattshed " WATTSHED_VERSION "\"\n.nh\n.ad l\n", section, date);
}

static void put_opening(FILE *page, const struct program *program, const struct command *command)
{
    struct phrase name = page_name(program, command);

    put_title(page, name.text, program->section);
    put_line(page, ".SH NAME\n", name.text, " \\-");
    put_line(page, "", command->summary, "");
    put_line(page, ".SH SYNOPSIS\n\\fB", help_title(program, command).text, "\\fR");
    if (command->options && command->options->name)
        fputs("[OPTION]...\n", page);
    if (*command->operands)
        put_line(page, "", command->operands, "");
    put_line(page, ".SH DESCRIPTION\n", command->summary, ".");
    if (command->details)
        put_line(page, ".PP\n", command->details, "");
}

static void put_options(FILE *page, const struct command *command)
{
    if (command->options->name)
        fputs(".SH OPTIONS\n", page);
    for (const struct option *option = command->options; option->name; option++)
        if (option->help)
            put_entry(page, help_form(option).text, help_meaning(option).text);
    if (command->example)
        put_line(page, ".SH EXAMPLES\n.EX\n", command->example, "\n.EE");
}

static void put_commands(FILE *page, const struct program *program)
{
    fputs(".SH COMMANDS\n", page);
    for (int i = 0; i < program->command_count; i++) {
        put_line(page, ".TP\n.BR ", page_name(program, program->commands[i]).text, " (1)");
        put_line(page, "", program->commands[i]->summary, ".");
    }
}

static void put_closing(FILE *page, const struct program *program)
{
    fputs(".SH ENVIRONMENT\n", page);
    for (const struct variable *variable = program->variables; variable->name; variable++)
        put_entry(page, variable->name, variable->meaning);
    fputs(".SH EXIT STATUS\n0 when done, 1 on failure, and 2 for bad usage or input.\n", page);
    fprintf(page, ".SH SEE ALSO\n.BR %s\n", program->see_also);
}

static bool write_page(const struct program *program, const struct command *command,
                       const char *folder, struct error *error)
{
    struct phrase name = phrase_format("%s.%d", page_name(program, command).text, program->section);
    struct outfile outfile;
    struct path path;

    if (!path_join(&path, folder, name.text, error) || !outfile_open(&outfile, path.text, error))
        return false;
    put_opening(outfile.file, program, command);
    if (command->options)
        put_options(outfile.file, command);
    else
        put_commands(outfile.file, program);
    if (*command->name)
        fprintf(outfile.file, ".SH SEE ALSO\n.BR %s (%d)\n", program->name, program->section);
    else
        put_closing(outfile.file, program);
    return outfile_commit(&outfile, error);
}

bool manual_write(const struct program *program, const char *root, struct error *error)
{
    const struct command overview = {.name = "",
                                     .operands = "COMMAND [OPTION]...",
                                     .summary = program->summary,
                                     .details = program->details};
    struct path folder;

    if (!path_join(&folder, root, phrase_format("man%d", program->section).text, error) ||
        !folder_make(folder.text, 0755, error))
        return false;
    for (int i = 0; i < program->command_count; i++)
        if (!write_page(program, program->commands[i], folder.text, error))
            return false;
    return program->command_count == 1 || write_page(program, &overview, folder.text, error);
}
