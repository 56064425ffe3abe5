#include "site/live/site_terms.h"

#include <string.h>

#include "base/json.h"
#include "base/message_fields.h"
#include "base/phrase.h"
#include "site/grant.h"

#define REMEDY "to change that, restart this coordinator with --replace-terms"

/* The second adds an OpenADR server's limits, which a reader of the first would drop. */
enum { FIRST_TERMS_VERSION = 1, TERMS_VERSION };

void site_terms_open(struct site_terms *terms)
{
    terms->site = *terms->own;
    terms->ramp_w_per_s = terms->own_ramp_w_per_s;
}

void site_terms_close(struct site_terms *terms)
{
    arena_free(&terms->arena);
    json_decref(terms->first_seen);
}

json_t *json_of_site_terms(const struct site_terms *terms, double now_s)
{
    const struct site *site = &terms->site;
    json_t *limits = json_array(), *nodes = json_object();
    json_t *events = json_of_grid_events(terms->events, now_s);
    int version = json_object_get(events, "openadr") ? TERMS_VERSION : FIRST_TERMS_VERSION;

    for (const struct fleet_limit *it = site->limits; it < site->limits + site->limit_count; it++)
        limits = json_append(limits, json_pack("[sfi]", it->name, it->power_w, it->parent));
    for (int i = 0; nodes && i < site->names.count; i++) {
        const struct site_node *it = &site->nodes[i];

        nodes = json_put(nodes, site->names.items[i],
                         json_pack("[ffi]", it->safe_w, it->other_w, it->limit));
    }
    return json_pack("{si sf so so so so so*}", "version", version, "other_w", site->other_w,
                     "ramp_w_per_s", number_or_null(terms->ramp_w_per_s), "limits", limits, "nodes",
                     nodes, "events", events, "jobs", json_of_job_priorities(terms->jobs));
}

/* A copy of the coordinator's own terms, as the stored ones tighten it. */
struct merger {
    struct site site;
    double ramp_w_per_s;
    const json_t *limits;
    struct warnings differences;
};

#define refuse_damaged(error) refuse(error, "they are damaged")

static double power_in(const json_t *row, size_t index)
{
    return number_in(json_array_get(row, index), 0, INFINITY);
}

static void note_difference(struct merger *merger, const char *what, double stored_w, double own_w)
{
    warn(&merger->differences, "the site's stored terms keep %s at %s, and not %s (" REMEDY ")",
         what, phrase_of(stored_w, "W").text, phrase_of(own_w, "W").text);
}

static int find_limit_of(const struct site *site, int node, const char *name)
{
    FOR_LIMITS_OF_NODE(site, node, i)
        if (i != SITE && strcmp(site->limits[i].name, name) == 0)
            return i;
    return NO_LIMIT;
}

/* Each stored limit around the node must hold it here too. A limit comes after its parent. */
static bool merge_limits(struct merger *merger, int node, long stored, struct error *error)
{
    while (stored != SITE) {
        const json_t *row = json_array_get(merger->limits, stored);
        const char *name = json_string_value(json_array_get(row, 0));

        if (!name || isnan(power_in(row, 1)))
            return refuse_damaged(error);
        int own = find_limit_of(&merger->site, node, name);
        if (own == NO_LIMIT)
            return refuse(error, "they put %s within \"%.60s\", and its tables do not",
                          merger->site.names.items[node], name);

        double *power_w = &merger->site.limits[own].power_w;
        if (power_in(row, 1) < *power_w)
            note_difference(merger, name, power_in(row, 1), *power_w);
        *power_w = lesser(*power_w, power_in(row, 1));
        stored = count_in(json_array_get(row, 2), stored - 1);
    }
    return true;
}

static bool merge_node(struct merger *merger, const char *name, const json_t *row,
                       struct error *error)
{
    int node = names_find(&merger->site.names, name);
    double safe_w = power_in(row, 0), other_w = power_in(row, 1);

    if (isnan(safe_w) || isnan(other_w) || !is_node_name(name))
        return refuse_damaged(error);
    if (node < 0)
        return safe_w + other_w == 0 ||
               refuse(error, "they count %s, and its table does not", name);

    struct site_node *own = &merger->site.nodes[node];
    if (safe_w > own->safe_w || other_w > own->other_w)
        warn(&merger->differences, "the site's stored terms keep some nodes' safe shares or other "
                                   "loads above the table's (" REMEDY ")");
    own->safe_w = greater(own->safe_w, safe_w);
    own->other_w = greater(own->other_w, other_w);
    return merge_limits(merger, node, count_in(json_array_get(row, 2), INT32_MAX), error);
}

static bool merge(struct merger *merger, const json_t *stored, struct error *error)
{
    struct site *site = &merger->site;
    json_t *nodes = json_object_get(stored, "nodes"), *row;
    double budget_w = power_in(json_array_get(merger->limits, SITE), 1);
    double other_w = amount_at(stored, "other_w"), ramp_w_per_s = amount_at(stored, "ramp_w_per_s");
    double *own_budget_w = &site->limits[SITE].power_w;
    const char *name;

    if (isnan(budget_w) || isnan(other_w) || !json_is_object(nodes))
        return refuse_damaged(error);
    if (budget_w < *own_budget_w)
        note_difference(merger, "the budget", budget_w, *own_budget_w);
    if (budget_w > *own_budget_w)
        warn(&merger->differences, "as leader, this coordinator lowers the budget from %s to %s",
             phrase_of(budget_w, "W").text, phrase_of(*own_budget_w, "W").text);
    if (other_w > site->other_w)
        note_difference(merger, "the other load", other_w, site->other_w);
    if (ramp_w_per_s < merger->ramp_w_per_s)
        warn(&merger->differences,
             "the site's stored terms keep the ramp at %s a minute (" REMEDY ")",
             phrase_of(60 * ramp_w_per_s, "W").text);
    *own_budget_w = lesser(*own_budget_w, budget_w);
    site->other_w = greater(site->other_w, other_w);
    merger->ramp_w_per_s = fmin(merger->ramp_w_per_s, ramp_w_per_s);
    json_object_foreach(nodes, name, row)
        if (!merge_node(merger, name, row, error))
            return false;
    return site_check(site, error);
}

/* A request to replace the terms lapses if they change, since the operator had not seen those. */
static void review_request(struct site_terms *terms, const json_t *stored)
{
    json_t *seen = stored ? json_deep_copy(stored) : json_object();
    const json_t *events = json_object_get(stored, "events");

    json_object_set(seen, "events", json_object_get(events, "limits"));
    json_object_set(seen, "openadr", json_object_get(json_object_get(events, "openadr"), "limits"));
    json_object_set(seen, "jobs", json_object_get(json_object_get(stored, "jobs"), "rows"));
    if (!terms->first_seen)
        terms->first_seen = json_incref(seen);
    terms->replaces = json_equal(seen, terms->first_seen);
    json_decref(seen);
}

bool site_terms_inherit(struct site_terms *terms, const json_t *stored, double now_s,
                        struct error *error)
{
    SCRATCH(fresh);
    const struct site *own = terms->own;
    struct merger merger = {*own, terms->own_ramp_w_per_s,
                            .limits = json_object_get(stored, "limits")};

    if (count_at(stored, "version", INT32_MAX) > TERMS_VERSION)
        return fail(error, "the site's terms are a newer coordinator's (update this one)");
    if (terms->replaces)
        review_request(terms, stored);
    if (!stored)
        return true;
    merger.site.limits = CLONE(&fresh, own->limits, own->limit_count);
    merger.site.nodes = CLONE(&fresh, own->nodes, own->names.count);
    if (fresh.failed)
        return fail_memory(error);
    if ((!terms->replaces && !merge(&merger, stored, error)) ||
        !grid_events_inherit(terms->events, json_object_get(stored, "events"), terms->replaces,
                             now_s, error) ||
        !job_priorities_inherit(terms->jobs, json_object_get(stored, "jobs"), terms->replaces,
                                error)) {
        struct error reason = *error;

        return fail(error,
                    "this coordinator cannot lead on the site's stored terms: %s (" REMEDY ")",
                    reason.text);
    }
    arena_free(&terms->arena);
    terms->arena = fresh;
    fresh = (struct arena){0};
    terms->site = merger.site;
    terms->ramp_w_per_s = merger.ramp_w_per_s;
    terms->differences = merger.differences;
    return true;
}

void site_terms_warn(const struct site_terms *terms, double now_s, struct warnings *warnings)
{
    const struct grid_events *events = terms->events;

    if (now_s < events->inherited_until_s)
        warn(warnings, "the site's stored terms hold grid events that %s",
             events->path ? "are not in this coordinator's file (to lift them, change that file "
                            "while it leads, or restart it with --replace-terms)"
                          : "this coordinator was not given (" REMEDY ")");
    if (openadr_events_are_foreign(&events->of_server, now_s))
        warn(warnings,
             "the site's stored terms hold events from an OpenADR server, client, program "
             "or targets that this coordinator was not given (" REMEDY ")");
    if (job_priorities_differ(terms->jobs))
        warn(warnings, "the site's stored terms hold jobs' weights and floors that %s",
             terms->jobs->path
                 ? "differ from this coordinator's file (to replace them, change that "
                   "file while it leads, or restart it with --replace-terms)"
                 : "this coordinator was not given (" REMEDY ")");
    warnings_add(warnings, &terms->differences);
}
