/* Strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/util.h"

/* Like snprintf, but returns whether all of the text fitted. */
bool text_format(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* Copies as much as fits into an array. */
#define TEXT_COPY(array, text) text_format(array, sizeof(array), "%s", text)

/* Adds as much as fits to the text in an array. */
#define TEXT_APPEND(array, ...) \
    text_format((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

bool text_starts_with(const char *text, const char *prefix);

/* The bytes of UTF-8's byte-order mark at the start of `text`, or 0. */
static inline size_t text_bom_length(const char *text)
{
    return text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
}

#define DIGITS "0123456789"

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Whether `word` is in `list`, which has a blank before and after each word. */
bool text_is_among(const char *word, const char *list, bool exact_case);

/* The characters in UTF-8 text. */
int text_width(const char *text);

/* The bytes of white space at the start of `text`: a blank, a tab or a no-break space, else 0. */
int text_space_length(const char *text);

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* Replaces control codes and bytes that are not UTF-8 with '?'. */
void text_make_printable(char *text);

/* Adds bytes to a 64-bit FNV-1a hash, which starts as TEXT_HASH_START. */
#define TEXT_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t text_hash(uint64_t hash, const void *bytes, size_t size);
