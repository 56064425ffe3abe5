/* The two ways to show a document. Each fails if the document ran out of memory. */
#pragma once

#include <stdio.h>

#include "report/document.h"

/* As text, without its title and warnings. Control characters come out as '?'. */
bool document_print(FILE *out, const struct document *document, struct error *error);

/* As one HTML file that has no scripts and loads nothing, if the document has a `page_path`. */
bool document_write_page(const struct document *document, struct error *error);
