/* `wattshed completion`: for each shell, a script that asks cli/completion.c. */
#include "base/text.h"
#include "cli/commands.h"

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

static int run(const void *settings __attribute__((unused)), char **operands)
{
    static const struct {
        const char *shell, *script;
    } scripts[] = {{"bash", bash}, {"zsh", zsh}, {"fish", fish}};

    for (int i = 0; i < COUNT_OF(scripts); i++)
        if (strcmp(operands[0], scripts[i].shell) == 0)
            return fputs(scripts[i].script, stdout) < 0 ? EXIT_FAILED : EXIT_DONE;
    say("there is no script for \"%.60s\" (write bash, zsh or fish)", operands[0]);
    return EXIT_BAD_INPUT;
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
    .run = run,
};
