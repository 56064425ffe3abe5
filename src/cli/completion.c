/*
 * Completion for shells. Their scripts know no command or option: they ask the program, so one
 * script serves whichever version is on the PATH. It prints each way to finish the last word, with
 * a tab and its meaning; or else one of these lines:
 *
 *     :files
 *     :folders
 *     :command N     another program's command line starts after N of the words
 */
#include "cli/help.h"

#include "base/text.h"

static void suggest(const char *typed, const char *word, const char *meaning)
{
    if (text_starts_with(word, typed))
        printf("%s\t%s\n", word, meaning);
}

static void suggest_commands(const struct program *program, const char *group, const char *typed)
{
    struct item word, last = {""};

    for (int i = 0; i < program->command_count; i++, last = word) {
        const struct command *command = program->commands[i];
        bool is_member = group && command_is_in_group(command, group);
        const char *name = command->name + (is_member ? strlen(group) + 1 : 0);
        int length = (int)strcspn(name, " ");

        text_format(word.text, sizeof word.text, "%.*s", length, name);
        if ((!group || is_member) && strcmp(word.text, last.text) != 0)
            suggest(typed, word.text, name[length] ? "" : command->summary);
    }
}

static void suggest_options(const struct command *command, const char *typed)
{
    for (const struct option *option = command->options; option->name; option++) {
        struct item word;
        text_format(word.text, sizeof word.text, "--%s", option->name);
        if (option->help)
            suggest(typed, word.text, option->help);
    }
    suggest(typed, "--help", "describe this command");
}

/* What is typed up to an equals sign or a comma stays, and the rest is completed. */
static void suggest_choices(const char *choices, const char *typed)
{
    int kept = (int)strlen(typed);
    struct item choice, word;

    while (kept > 0 && !strchr("=,", typed[kept - 1]))
        kept--;
    while (list_next(&choices, &choice))
        if (text_format(word.text, sizeof word.text, "%.*s%s", kept, typed, choice.text))
            suggest(typed, word.text, "");
}

/* An option that takes names or a file has the names suggested for as long as one fits. */
static void suggest_value(const struct option *option, const char *typed)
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
        suggest_choices(option->choices, typed);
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

static void suggest_operand(const struct command *command, const char *typed)
{
    if (command->choices)
        suggest_choices(command->choices, typed);
    else if (command->operand_count != 0)
        puts(":files");
    else
        suggest_options(command, typed);
}

void complete(const struct program *program, char **words)
{
    char **last = words, **next = words;

    while (last[1])
        last++;

    const struct command *command = program_find_command(program, &next);
    if (!command || next > last) {
        if (last - words < 2)
            suggest_commands(program, last > words ? *words : NULL, *last);
        return;
    }

    while (next < last && !ends_options(command, *next))
        next += find_valued(command, *next, false) ? 2 : 1;

    if (next > last)
        suggest_value(find_valued(command, last[-1], false), *last);
    else if (next == last && find_valued(command, *last, true))
        suggest_value(find_valued(command, *last, true), *last);
    else if (next == last && **last == '-')
        suggest_options(command, *last);
    else if (command_wraps(command))
        printf(":command %td\n", next - words + (strcmp(*next, "--") == 0));
    else
        suggest_operand(command, *last);
}

/* bash cuts words at = and :, so the line is split again, and its last piece is completed. */
static const char bash[] =
    "_wattshed() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} words answer\n"
    "    read -ra words <<<\"$line\"\n"
    "    [[ $line == *[[:space:]] ]] && words+=('')\n"
    "    mapfile -t answer < <(\"${1/#\\~/$HOME}\" --complete \"${words[@]:1}\" 2>/dev/null)\n"
    "    COMPREPLY=()\n"
    "    case ${answer[0]-} in\n"
    "    :files) compopt -o default ;;\n"
    "    :folders) compopt -o dirnames ;;\n"
    "    :command*)\n"
    "        local first=${words[${answer[0]#* } + 1]} at=$((${answer[0]#* } + 1))\n"
    "        while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} != \"$first\" ]]; do ((at++)); "
    "done\n"
    "        if declare -F _command_offset >/dev/null; then\n"
    "            _command_offset \"$at\"\n"
    "        elif ((at == COMP_CWORD)); then\n"
    "            mapfile -t COMPREPLY < <(compgen -c -- \"$2\")\n"
    "        else\n"
    "            compopt -o default\n"
    "        fi ;;\n"
    "    ?*)\n"
    "        COMPREPLY=(\"${answer[@]%%$'\\t'*}\")\n"
    "        COMPREPLY=(\"${COMPREPLY[@]#*=}\") ;;\n"
    "    esac\n"
    "}\n"
    "complete -F _wattshed wattshed wattshedd\n";

static const char zsh[] =
    "#compdef wattshed wattshedd\n"
    "_wattshed() {\n"
    "    local -a answer=(${(f)\"$(${(Q)~words[1]} --complete \"${(@Q)words[2,CURRENT]}\" "
    "2>/dev/null)\"})\n"
    "    case $answer[1] in\n"
    "    :files) compset -P '--*='; _files ;;\n"
    "    :folders) compset -P '--*='; _files -/ ;;\n"
    "    :command*)\n"
    "        local skipped=$((${answer[1]#* } + 1))\n"
    "        shift $skipped words\n"
    "        ((CURRENT -= skipped))\n"
    "        _normal ;;\n"
    "    *)\n"
    "        answer=(${${answer%$'\\t'}/$'\\t'/:})\n"
    "        _describe wattshed answer ;;\n"
    "    esac\n"
    "}\n"
    "if [[ $zsh_eval_context[-1] == loadautofunc ]]; then\n"
    "    _wattshed \"$@\"\n"
    "else\n"
    "    compdef _wattshed wattshed wattshedd\n"
    "fi\n";

static const char fish[] =
    "function __wattshed\n"
    "    set -l words (commandline -opc)\n"
    "    set -l typed (commandline -ct)\n"
    "    set -l answer (command $words[1] --complete $words[2..] \"$typed\" 2>/dev/null)\n"
    "    switch \"$answer[1]\"\n"
    "        case :files\n"
    "            complete -C \"__wattshed_files $typed\"\n"
    "        case :folders\n"
    "            complete -C \"__wattshed_files $typed\" | string match -e -r '/$'\n"
    "        case ':command *'\n"
    "            set -l first (math (string split ' ' $answer[1])[2] + 2)\n"
    "            complete -C (string join ' ' -- (string escape -- $words[$first..]) \"$typed\")\n"
    "        case '*'\n"
    "            string join \\n -- $answer\n"
    "    end\n"
    "end\n"
    "complete -c wattshed -f -a '(__wattshed)'\n"
    "complete -c wattshedd -f -a '(__wattshed)'\n";

static bool execute(const struct settings *settings __attribute__((unused)), char **operands,
                    struct error *error)
{
    static const struct {
        const char *shell, *script;
    } scripts[] = {{"bash", bash}, {"zsh", zsh}, {"fish", fish}};

    for (int i = 0; i < COUNT_OF(scripts); i++)
        if (strcmp(operands[0], scripts[i].shell) == 0)
            return fputs(scripts[i].script, stdout) >= 0 || fail(error, "cannot print the script");
    return refuse(error, "there is no script for \"%.60s\" (write bash, zsh or fish)", operands[0]);
}

const struct command completion_command = {
    .name = "completion",
    .operands = "SHELL",
    .summary = "Print the completion script for bash, zsh or fish",
    .details = "The packages install these scripts. In a virtual environment, load one yourself.",
    .example = "source <(wattshed completion bash)",
    .options = (const struct option[]){{0}},
    .operand_count = 1,
    .choices = "bash,zsh,fish",
    .execute = execute,
};
