#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

bool text_format(char *text, size_t size, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_is_among(const char *word, const char *list, bool exact_case)
{
    char padded[32];

    return text_format(padded, sizeof padded, " %s ", word) &&
           (exact_case ? strstr(list, padded) : strcasestr(list, padded));
}

int text_width(const char *text)
{
    int width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

int text_space_length(const char *text)
{
    if (*text == ' ' || *text == '\t')
        return 1;
    if ((unsigned char)*text < 0x80)
        return 0;
    if (text_starts_with(text, "\u00a0"))
        return 2;
    return text_starts_with(text, "\u202f") || text_starts_with(text, "\u2009") ? 3 : 0;
}

char *text_trim(char *text)
{
    while (text_space_length(text))
        text += text_space_length(text);

    char *end = text;
    for (char *at = text; *at;) {
        int space = text_space_length(at);
        at += space ? space : 1;
        if (!space)
            end = at;
    }
    *end = '\0';
    return text;
}

/* The length of the printable UTF-8 character at `text`, or 0. */
static int printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};

    if (*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    if (*text < 0xc0 || *text > 0xf4)
        return 0;

    int length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    uint32_t code = *text & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void text_make_printable(char *text)
{
    while (*text) {
        int length = printable_length((const unsigned char *)text);
        if (length)
            text += length;
        else
            *text++ = '?';
    }
}

uint64_t text_hash(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}
