#include "report/shell_word.h"

#include <stdio.h>

#include "analysis/compare/trial.h"
#include "base/text.h"

#define PLAIN_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"
#define LONGEST_ESCAPE "'$'\\000''"

/* Braces without a comma or dots in them are plain. */
static bool is_plain(const char *word)
{
    const char *at = word + strspn(word, PLAIN_BYTES);

    while (text_starts_with(at, TRIAL_PLACEHOLDER)) {
        at += strlen(TRIAL_PLACEHOLDER);
        at += strspn(at, PLAIN_BYTES);
    }
    return *word && !*at;
}

const char *shell_word(const char *word, struct arena *arena)
{
    if (is_plain(word))
        return word;

    size_t size = (strlen(word) + 1) * sizeof LONGEST_ESCAPE, length = 0;
    char *quoted = NEW(arena, char, size);
    if (!quoted)
        return "";
    quoted[length++] = '\'';
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        length += (size_t)snprintf(quoted + length, size - length,
                                   *at < ' '     ? "'$'\\%03o''"
                                   : *at == '\'' ? "'\\%c'"
                                                 : "%c",
                                   *at);
    quoted[length] = '\'';
    return quoted;
}
