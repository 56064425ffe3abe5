/* The two ways to show a document. Each fails if the document ran out of memory. */
#pragma once

#include "report/document.h"

/* As text, without its title and warnings. Control characters come out as '?'. */
bool document_print(FILE *out, const struct document *document, struct error *error);

/* As one HTML file that has no scripts and loads nothing, if the document has a `page_path`. */
bool document_write_page(const struct document *document, struct error *error);

/* For the HTML renderer: prints the legend, and then the chart as inline SVG. */
void svg_print_chart(FILE *out, const struct chart *chart);

/* Prints up to `width` characters as plain text, in an element or attribute of SVG or HTML. */
void print_escaped(FILE *out, const char *text, int width);
