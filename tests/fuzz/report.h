/* What the targets that go on to a report share. */
#pragma once

#include "fuzz/fuzz.h"
#include "report/render.h"

#define NOWHERE "/dev/null"

/* Whatever a document holds, it can be shown in both ways. Its `page_path` must be NOWHERE. */
static inline void fuzz_render(const struct document *document)
{
    FILE *nowhere = fopen(NOWHERE, "we");
    struct error error;

    fuzz_require(nowhere && document_print(nowhere, document, &error) &&
                 document_write_page(document, &error));
    fclose(nowhere);
}
