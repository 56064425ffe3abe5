/* The table of nodes for `fleet serve`, which is read as a table of jobs' terms too. */
#include "fuzz/fuzz.h"
#include "site/files/site_file.h"
#include "tables/source.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct site_sources sources = {path, FIXTURES "/limits/row.csv", 1e5, 100};
    struct warnings warnings = {0};
    struct job_terms terms = {0};
    struct error error;
    struct site site;
    char *text;

    if (site_read(&sources, &arena, &site, &warnings, &error))
        for (int node = 0; node < site.names.count; node++)
            fuzz_require(site.nodes[node].safe_w >= 0 && site.nodes[node].limit < site.limit_count);
    if (source_read(path, &arena, &text, &error))
        job_terms_parse(path, text, &arena, &terms, &error);
    names_free(&site.names);
    names_free(&terms.names);
}
