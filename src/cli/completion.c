#include "cli/completion.h"

#include <stdio.h>

#include "base/text.h"

static void offer(const char *typed, const char *word, const char *meaning)
{
    if (text_starts_with(word, typed))
        printf("%s\t%s\n", word, meaning);
}

static void offer_commands(const struct program *program, const char *group, const char *typed)
{
    struct item word, last = {""};

    for (int i = 0; i < program->command_count; i++, last = word) {
        const struct command *command = program->commands[i];
        bool is_member = group && command_is_in_group(command, group);
        const char *name = command->name + (is_member ? strlen(group) + 1 : 0);
        int length = (int)strcspn(name, " ");

        text_format(word.text, sizeof word.text, "%.*s", length, name);
        if ((!group || is_member) && strcmp(word.text, last.text) != 0)
            offer(typed, word.text, name[length] ? "" : command->summary);
    }
}

static void offer_options(const struct command *command, const char *typed)
{
    for (const struct option *option = command->options; option->name; option++) {
        struct item word;
        text_format(word.text, sizeof word.text, "--%s", option->name);
        if (option->help)
            offer(typed, word.text, option->help);
    }
    offer(typed, "--help", "describe this command");
}

/* What is typed up to an equals sign or a comma stays, and the rest is completed. */
static void offer_choices(const char *choices, const char *typed)
{
    int kept = (int)strlen(typed);
    struct item choice, word;

    while (kept > 0 && !strchr("=,", typed[kept - 1]))
        kept--;
    while (list_next(&choices, &choice))
        if (text_format(word.text, sizeof word.text, "%.*s%s", kept, typed, choice.text))
            offer(typed, word.text, "");
}

/* An option that takes names or a file has the names offered for as long as one fits. */
static void offer_value(const struct option *option, const char *typed)
{
    const char *value = *typed == '-' && strchr(typed, '=') ? strchr(typed, '=') + 1 : typed;
    bool names_fit = false;
    struct item choice;

    for (const char *choices = option->choices; list_next(&choices, &choice);)
        names_fit |= text_starts_with(choice.text, value);
    if (strstr(option->value, "FILE") && !names_fit)
        puts(":files");
    else if (strstr(option->value, "FOLDER"))
        puts(":folders");
    else
        offer_choices(option->choices, typed);
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

/* The option that `word` names, if it takes a value: within the word, or else in the next. */
static const struct option *find_valued(const struct command *command, const char *word,
                                        bool within)
{
    const struct option *option = is_option(word) ? command_find_option(command, word) : NULL;

    return option && option->value && (strchr(word, '=') != NULL) == within ? option : NULL;
}

static bool ends_options(const struct command *command, const char *word)
{
    return strcmp(word, "--") == 0 || (command_wraps(command) && !is_option(word));
}

static void offer_operand(const struct command *command, const char *typed)
{
    if (command->choices)
        offer_choices(command->choices, typed);
    else if (command->operand_count != 0)
        puts(":files");
    else
        offer_options(command, typed);
}

void complete(const struct program *program, char **words)
{
    char **last = words, **next = words;

    while (last[1])
        last++;

    const struct command *command = program_find_command(program, &next);
    if (!command || next > last) {
        if (last - words < 2)
            offer_commands(program, last > words ? *words : NULL, *last);
        return;
    }

    while (next < last && !ends_options(command, *next))
        next += find_valued(command, *next, false) ? 2 : 1;

    if (next > last)
        offer_value(find_valued(command, last[-1], false), *last);
    else if (next == last && find_valued(command, *last, true))
        offer_value(find_valued(command, *last, true), *last);
    else if (next == last && **last == '-')
        offer_options(command, *last);
    else if (command_wraps(command))
        printf(":command %td\n", next - words + (strcmp(*next, "--") == 0));
    else
        offer_operand(command, *last);
}
