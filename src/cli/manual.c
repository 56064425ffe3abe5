#include "cli/manual.h"

#include <ctype.h>
#include <time.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/help.h"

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

static struct help_text page_name(const struct program *program, const struct command *command)
{
    struct help_text name = help_title(program, command);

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
    struct help_text name = page_name(program, command);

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
    struct help_text name = page_name(program, command);
    struct outfile outfile;
    struct path path;

    TEXT_APPEND(name.text, ".%d", program->section);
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
    char section[16];

    text_format(section, sizeof section, "man%d", program->section);
    if (!path_join(&folder, root, section, error) || !folder_make(folder.text, 0755, error))
        return false;
    for (int i = 0; i < program->command_count; i++)
        if (!write_page(program, program->commands[i], folder.text, error))
            return false;
    return program->command_count == 1 || write_page(program, &overview, folder.text, error);
}
