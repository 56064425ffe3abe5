#include "policy/files/budget_file.h"

#include "base/quantity.h"
#include "base/text.h"
#include "policy/budget/allowance.h"

/* Of the budget in force. A number that has lost a digit is a tenth of what was meant, or less. */
#define DOUBTFUL_SHARE 0.2

/* Nothing follows a power's unit or the end of its line. */
static bool is_whole(const char *text)
{
    return strchr("\nWw", text[strlen(text) - 1]);
}

struct watched_file budget_watch(const char *path)
{
    return (struct watched_file){path, .most_mib = 1, .is_whole = is_whole};
}

static bool parse(const char *path, char *text, double *budget_w, struct error *error)
{
    for (char *end = text; (end = strchr(end, '\n'));)
        *end = ' ';
    if (quantity_parse(text_trim(text), WATTS, budget_w, error) &&
        terms_check((struct terms){.budget_w = *budget_w}, error))
        return true;
    text_make_printable(error->text);
    return fail_at(error, "%s", path);
}

bool budget_read(const char *path, double *budget_w, struct error *error)
{
    SCRATCH(arena);
    struct watched_file file = budget_watch(path);
    struct file_reading reading;

    return watched_file_await(&file, &arena, &reading, error) &&
           parse(path, reading.text, budget_w, error);
}

bool budget_reread(struct watched_file *file, double now_s, double *budget_w, struct error *error)
{
    SCRATCH(arena);
    struct file_reading reading;
    double read_w;

    if (!watched_file_poll(file, now_s, &arena, &reading, error))
        return false;
    if (reading.stage < FILE_QUIET)
        return true;
    if (!parse(file->path, reading.text, &read_w, error))
        return reading.stage < FILE_SETTLED;
    if (reading.ends_in_number && read_w < DOUBTFUL_SHARE * *budget_w)
        return reading.stage < FILE_SETTLED || refuse(error, CUT_SHORT_FORMAT, file->path);
    *budget_w = reading.stage == FILE_SETTLED ? read_w : lesser(read_w, *budget_w);
    return true;
}
