#include "cli/variant_list.h"

#include <ctype.h>

#include "base/environment.h"
#include "base/secrets.h"
#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define SHELL_BYTES "$`;&|<>()'\"\\\n"
#define HIDDEN "***"

enum { NOT_VARIED = -1, TRIAL_FOLDER = REPEATS_MAX };

static int name_length(const char *text)
{
    return strspn(text, LETTERS) ? (int)strspn(text, LETTERS "0123456789.-") : 0;
}

/* The length of the `{name}` at this place in a word, or 0. `${name}` is a shell's. */
static int placeholder_length(const char *word, const char *at)
{
    int length = *at == '{' && (at == word || at[-1] != '$') ? name_length(at + 1) : 0;

    return length && at[length + 1] == '}' ? length + 2 : 0;
}

static int find_name(const struct variant_list *list, const char *name, int length)
{
    for (int i = 0; i < list->name_count; i++)
        if (strncmp(list->names[i].name, name, (size_t)length) == 0 && !list->names[i].name[length])
            return i;
    return NOT_VARIED;
}

/* The index of the name whose placeholder is at this place, or one of the two other values. */
static int find_placeholder(const struct variant_list *list, const char *word, const char *at)
{
    int length = placeholder_length(word, at);

    if (!length)
        return NOT_VARIED;
    return text_starts_with(at, TRIAL_PLACEHOLDER) ? TRIAL_FOLDER
                                                   : find_name(list, at + 1, length - 2);
}

static bool holds_placeholder(const struct variant_list *list, const char *word, int index)
{
    for (const char *at = word; *at; at++)
        if (find_placeholder(list, word, at) == index)
            return true;
    return false;
}

/* The length of the JSON list or object that starts here, or else 1. */
static size_t bracketed_length(const char *text)
{
    int depth = 0;

    for (const char *at = text; *at; at++) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (depth <= 0)
            return (size_t)(at + 1 - text);
    }
    return 1;
}

/* Copies a value to `*out`, and moves that past it. Returns the comma after it, or the end. */
static const char *take_value(const char *at, char **out)
{
    while (*at && *at != ',') {
        at += text_starts_with(at, "\\,");

        size_t length = bracketed_length(at);
        *out = mempcpy(*out, at, length);
        at += length;
    }
    *(*out)++ = '\0';
    return at;
}

static bool add_name(const char *text, struct arena *arena, struct variant_list *list,
                     struct error *error)
{
    struct varied_name *varied = &list->names[list->name_count];
    char *copy = CLONE(arena, text, strlen(text) + 1);
    int length = name_length(text);

    if (!copy)
        return fail_memory(error);
    if (!length || text[length] != '=')
        return refuse(error, "--vary \"%.60s\" is not NAME=A,B (write precision=bf16,fp8)",
                      secrets_hide(text).text);
    copy[length] = '\0';
    if (strcmp(copy, "trial") == 0)
        return refuse(error, TRIAL_PLACEHOLDER " is each trial's own folder (vary another name)");
    if (find_name(list, copy, length) != NOT_VARIED)
        return refuse(error, "--vary gives %s twice (list all its values once, with commas)", copy);
    varied->name = copy;
    copy += length + 1;
    for (const char *at = text + length; *at; at = take_value(at + 1, &copy)) {
        if ((varied->count + 1) * list->count > VARIANTS_MAX)
            return refuse(error,
                          "there are over %d variants, since every combination is tried (vary "
                          "fewer names or values at a time)",
                          VARIANTS_MAX);
        varied->values[varied->count++] = copy;
    }
    list->count *= varied->count;
    list->name_count++;
    return true;
}

/* Whether the word is what a shell's -c, or -lc or the like, is to run. */
static bool is_script(char *const *command, char *const *word)
{
    bool has_shell = false;

    for (char *const *before = command; before < word; before++)
        has_shell |= text_is_among(basename(*before), " sh bash dash zsh ksh fish ", true);
    return has_shell && word[-1][0] == '-' && word[-1][1] != '-' && strchr(word[-1], 'c');
}

static bool check_name(const struct variant_list *list, int index, struct error *error)
{
    const struct varied_name *varied = &list->names[index];
    const char *name = varied->name;
    bool used = false, in_script = false;

    for (char **word = list->command; *word; word++)
        if (holds_placeholder(list, *word, index)) {
            used = true;
            in_script |= is_script(list->command, word);
        }
    for (int i = 0; in_script && i < varied->count; i++)
        if (strpbrk(varied->values[i], SHELL_BYTES))
            return refuse(error,
                          "{%s} is in a shell's script, which would take a value for code (put "
                          "env VALUE={%s} before the shell, and \"$VALUE\" in the script)",
                          name, name);
    return used || refuse(error,
                          "%s is varied, but the command has no {%s} (put that where the "
                          "value belongs)",
                          name, name);
}

/* Within longer text a `{name}` may be anybody's, such as part of a pattern for file names. */
static bool check_word(const struct variant_list *list, const char *word, struct error *error)
{
    size_t key = strspn(word, LETTERS "0123456789.-");
    const char *value = word[key] == '=' ? word + key + 1 : word;
    int length = placeholder_length(word, value);

    return !length || value[length] || find_placeholder(list, word, value) != NOT_VARIED ||
           refuse(error,
                  "the command has %.60s, which is not varied (add --vary %.*s=A,B; or to keep it "
                  "as text, --vary %.*s=%.60s)",
                  value, length - 2, value + 1, length - 2, value + 1, value);
}

/* Where a real output folder starts in a word, or NULL if it names none. */
static const char *find_real_output(char *const *command, char *const *word)
{
    const char *equals = strchr(*word, '=');

    if (strstr(*word, TRIAL_PLACEHOLDER))
        return NULL;
    if (word > command && word[-1][0] == '-' && is_output_option(word[-1], strlen(word[-1])))
        return *word;
    return equals && is_output_option(*word, (size_t)(equals - *word)) ? equals + 1 : NULL;
}

bool variant_list_parse(const struct text_list *varied, char **command, struct arena *arena,
                        struct variant_list *list, struct error *error)
{
    *list = (struct variant_list){.command = command, .count = 1};
    if (varied->count == 0)
        return refuse(error,
                      "say what to vary (write --vary batch=4,8, and {batch} in the command)");
    for (int i = 0; i < varied->count; i++)
        if (!add_name(varied->items[i], arena, list, error))
            return false;
    for (int i = 0; i < list->name_count; i++)
        if (!check_name(list, i, error))
            return false;
    for (char **word = command; *word; word++) {
        const char *output = find_real_output(command, word);

        if (!check_word(list, *word, error))
            return false;
        list->has_trial_folder |= holds_placeholder(list, *word, TRIAL_FOLDER);
        if (output)
            list->output_option = output == *word ? word[-1] : *word;
    }
    return true;
}

bool variant_list_check_folder(const struct variant_list *list, const char *folder,
                               struct error *error)
{
    for (char **word = list->command; *word && strpbrk(folder, SHELL_BYTES " \t*?[{#~"); word++)
        if (holds_placeholder(list, *word, TRIAL_FOLDER) && is_script(list->command, word))
            return refuse(error,
                          TRIAL_PLACEHOLDER " is in a shell's script, which would misread the "
                                            "folder's name (write \"$" ENV_TRIAL "\" there)");
    return true;
}

/* What goes in place of each placeholder. With no folder, the command keeps what it has for one. */
struct filling {
    const char *values[TRIAL_FOLDER + 1];
};

/* Returns the length, and writes the word too unless `out` is NULL. */
static size_t fill_word(const struct variant_list *list, char *const *word,
                        const struct filling *filling, char *out)
{
    const char *folder = filling->values[TRIAL_FOLDER];
    const char *output = folder ? find_real_output(list->command, word) : NULL;
    size_t length = 0;

    for (const char *at = *word; *at;) {
        int index = find_placeholder(list, *word, at);
        const char *value = at == output ? folder : index >= 0 ? filling->values[index] : NULL;
        size_t added = value ? strlen(value) : 1;

        if (out)
            text_format(out + length, added + 1, "%.*s", (int)added, value ? value : at);
        length += added;
        at += at == output ? strlen(at) : value ? (size_t)placeholder_length(*word, at) : 1;
    }
    return length;
}

static char **fill_command(const struct variant_list *list, const struct filling *filling,
                           struct arena *arena)
{
    int count = 0;

    while (list->command[count])
        count++;

    char **words = NEW(arena, char *, count + 1);
    for (int i = 0; words && i < count; i++) {
        words[i] = NEW(arena, char, fill_word(list, list->command + i, filling, NULL) + 1);
        fill_word(list, list->command + i, filling, words[i]);
    }
    return arena->failed ? NULL : words;
}

/* Whether a name's values are options, so that an empty one stands for leaving the option out. */
static bool holds_options(const struct varied_name *varied)
{
    for (int i = 0; i < varied->count; i++) {
        const char *value = varied->values[i];

        if (*value == '-' && (value[1] == '-' || isalpha((unsigned char)value[1])))
            return true;
    }
    return false;
}

static char **drop_empty_options(const struct variant_list *list, char **words)
{
    int kept = 1;

    for (int i = 1; words && words[i]; i++) {
        int index = find_placeholder(list, list->command[i], list->command[i]);

        if (*words[i] || index < 0 || index == TRIAL_FOLDER || !holds_options(&list->names[index]))
            words[kept++] = words[i];
    }
    if (words)
        words[kept] = NULL;
    return words;
}

static char **show_command(const struct variant_list *list, const struct filling *filling,
                           struct arena *arena)
{
    char **words = fill_command(list, filling, arena);

    return words ? secrets_hide_in_command(words, arena) : NULL;
}

/* A value may be a secret by its form, by its own name, or by its place in the command. */
static const char *show_value(const struct variant_list *list, int index, const char *value,
                              char *const *shown_words, struct arena *arena)
{
    char **alone = secrets_hide_in_command((char *[]){(char *)value, NULL}, arena);

    if (!alone || strcmp(secrets_hide_in_value(list->names[index].name, value).text, HIDDEN) == 0)
        return HIDDEN;
    for (int i = 0; shown_words[i]; i++)
        if (holds_placeholder(list, list->command[i], index) && !strstr(shown_words[i], *alone))
            return HIDDEN;
    return *alone;
}

bool variant_list_expand(const struct variant_list *list, const char *folder, struct arena *arena,
                         struct trial_record *trial, struct variant_commands *commands)
{
    struct filling real = {0}, shown = {0};

    for (int i = list->name_count - 1, rest = trial->variant; i >= 0; i--) {
        real.values[i] = list->names[i].values[rest % list->names[i].count];
        rest /= list->names[i].count;
    }

    char **shown_words = show_command(list, &real, arena);
    trial->settings = NEW(arena, struct variant_setting, list->name_count);
    if (!shown_words || !trial->settings)
        return false;
    trial->setting_count = list->name_count;
    for (int i = 0; i < list->name_count; i++) {
        shown.values[i] = show_value(list, i, real.values[i], shown_words, arena);
        trial->settings[i] = (struct variant_setting){list->names[i].name, shown.values[i]};
    }
    trial->command = drop_empty_options(list, show_command(list, &shown, arena));
    real.values[TRIAL_FOLDER] = shown.values[TRIAL_FOLDER] = folder;
    commands->real = drop_empty_options(list, fill_command(list, &real, arena));
    commands->shown = drop_empty_options(list, show_command(list, &shown, arena));
    return trial->command && commands->real && commands->shown;
}
