/* What every HTML page is made of. A page is one file, with no scripts, that loads nothing. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Prints the head, the style sheet and the heading. `title` is our own text. */
void page_open(FILE *out, const char *title);

/* Prints text from a user as plain text, in an element or a quoted attribute. */
void page_text(FILE *out, const char *text);

/* The same for a name that must fit a cell or a chart: it is cut short after `most` characters. */
void page_name(FILE *out, const char *name, int most);

/* Prints `words`, which end with NULL, as a paragraph of code: a command, or the files read. */
void page_words(FILE *out, char *const *words);

void page_paragraph(FILE *out, const char *text);

/* The page's finding, in a sentence or two. It comes first. */
void page_answer(FILE *out, const char *text);

void page_notice(FILE *out, const char *text);
void page_warnings(FILE *out, const struct warnings *warnings);

/* A headline figure, within <div class='tiles'>. */
void page_tile(FILE *out, const char *name, const char *value, const char *basis);

/* Ends a list that leaves out `count` items, if that is any. */
void page_rest(FILE *out, int count);
