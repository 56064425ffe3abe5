#include "cli/bulletin.h"

#include "cli/commands.h"
#include "site/files/curtailment_file.h"
#include "site/files/site_file.h"

/* A new mode is a change too. So is going missing, once, and reading then says why. */
static bool has_changed(struct notice *notice)
{
    struct stat now = {.st_size = -1}, seen = notice->seen;

    if (!notice->path)
        return false;
    stat(notice->path, &now);
    notice->seen = now;
    return now.st_ino != seen.st_ino || now.st_size != seen.st_size ||
           now.st_ctim.tv_sec != seen.st_ctim.tv_sec || now.st_ctim.tv_nsec != seen.st_ctim.tv_nsec;
}

/* Leaves the notice's old memory in `fresh`, to be freed. */
static void swap_memory(struct notice *notice, struct arena *fresh)
{
    struct arena old = notice->arena;

    notice->arena = *fresh;
    *fresh = old;
}

/* "Now" is when the file was written, on which a standby and a restart agree. */
static bool read_events(struct bulletin *bulletin, struct error *error)
{
    SCRATCH(fresh);
    struct notice *notice = &bulletin->events;
    double written_s =
        (double)notice->seen.st_mtim.tv_sec + (double)notice->seen.st_mtim.tv_nsec / 1e9;
    struct curtailments curtailments;

    if (!curtailments_read(notice->path, written_s, &fresh, &curtailments, &notice->warnings,
                           error))
        return false;
    if (curtailments.of_whole_site && !bulletin->knows_other_load)
        return refuse(error,
                      "%s limits the whole site, so say what it draws besides its nodes (write "
                      "--other-load 200kW, or 0)",
                      notice->path);
    bulletin->curtailments = curtailments;
    swap_memory(notice, &fresh);
    return true;
}

static bool read_jobs(struct bulletin *bulletin, struct error *error)
{
    SCRATCH(fresh);
    struct job_terms terms;
    bool ok = job_terms_read(bulletin->jobs.path, &fresh, &terms, error);

    names_free(ok ? &bulletin->terms.names : &terms.names);
    if (ok) {
        bulletin->terms = terms;
        swap_memory(&bulletin->jobs, &fresh);
    }
    return ok;
}

bool bulletin_open(struct bulletin *bulletin, struct error *error)
{
    bool ok = (!has_changed(&bulletin->events) || read_events(bulletin, error)) &&
              (!has_changed(&bulletin->jobs) || read_jobs(bulletin, error));

    print_warnings(&bulletin->events.warnings);
    return ok;
}

static void refresh(struct bulletin *bulletin, struct notice *notice,
                    bool (*read)(struct bulletin *, struct error *))
{
    struct error error;

    if (!has_changed(notice))
        return;
    notice->warnings.count = 0;
    if (!read(bulletin, &error))
        warn(&notice->warnings, "%s; what it said before still holds", error.text);
    print_warnings(&notice->warnings);
}

void bulletin_refresh(struct bulletin *bulletin)
{
    refresh(bulletin, &bulletin->events, read_events);
    refresh(bulletin, &bulletin->jobs, read_jobs);
}

void bulletin_add_warnings(const struct bulletin *bulletin, struct warnings *warnings)
{
    warnings_add(warnings, &bulletin->events.warnings);
    warnings_add(warnings, &bulletin->jobs.warnings);
}

void bulletin_close(struct bulletin *bulletin)
{
    names_free(&bulletin->terms.names);
    arena_free(&bulletin->events.arena);
    arena_free(&bulletin->jobs.arena);
}
