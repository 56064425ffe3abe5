#include "policy/files/budget_file.h"

#include <sys/stat.h>

#include "base/quantity.h"
#include "base/text.h"
#include "policy/budget/allowance.h"
#include "tables/source.h"

enum { BUDGET_FILE_MAX = 4096 };

bool budget_read(const char *path, double *budget_w, struct error *error)
{
    SCRATCH(arena);
    struct stat status;
    char *text;

    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > BUDGET_FILE_MAX))
        return refuse(error, "%s must be a plain file with one power in it (write 690 W)", path);
    if (!source_read(path, &arena, &text, error))
        return false;
    for (char *end = text; (end = strchr(end, '\n'));)
        *end = ' ';
    text = text_trim(text);
    if (quantity_parse(text, WATTS, budget_w, error) &&
        terms_check((struct terms){.budget_w = *budget_w}, error))
        return true;
    text_make_printable(error->text);
    return fail_at(error, "%s", path);
}
