#include "report/site_report.h"

#include <pwd.h>

#include "report/result_fields.h"
#include "report/site_parts.h"

static bool observes(const json_t *site)
{
    return text_at_is(site, "role", "observer");
}

static void add_state(struct document *document, const json_t *site)
{
    document_answer(document, "%s", "");
    if (text_at_is(site, "role", "standby"))
        document_append(document, "This coordinator no longer leads, so all this is out of date. ");
    document_append(document, "The site draws %s (%s, with its other loads %s) of a ",
                    watts(site, "measured_w").text, text_at(site, "basis"),
                    text_at_is(site, "other_load", "metered") ? "from meters" : "as configured");
    if (number_at(site, "target_w") < number_at(site, "budget_w"))
        document_append(document, "target of %s, below its ", watts(site, "target_w").text);
    document_append(document, "budget of %s. ", watts(site, "budget_w").text);
    if (observes(site))
        document_append(document, "It is only observed, and nothing is capped.");
    else
        document_append(document, "Its limits add up to at most %s.",
                        watts(site, "committed_w").text);
    if (number_at(site, "unmeasured_w") > 0)
        document_append(document, " GPUs without readings may draw %s more.",
                        watts(site, "unmeasured_w").text);
    if (number_at(site, "shortfall_w") > 0)
        document_append(document, " There is a shortfall of %s, which no limit or pause can shed.",
                        watts(site, "shortfall_w").text);
    else if (number_at(site, "beyond_limits_w") > 0)
        document_append(document,
                        " The last %s is beyond what limits can reach, and is shed by pausing.",
                        watts(site, "beyond_limits_w").text);
    if (is_true_at(site, "floors_broken"))
        document_append(document, " Some jobs are below their floors.");
}

static void append_compliance(struct document *document, const json_t *site,
                              const json_t *compliance)
{
    double unsecured_s = number_at(compliance, "unsecured_s");

    if (!(number_at(compliance, "window_count") > 0)) {
        document_append(document, "no window has ended yet.");
        return;
    }
    document_append(document, "%.0f of %.0f windows of %s were over",
                    number_at(compliance, "windows_over"), number_at(compliance, "window_count"),
                    phrase_of_time(number_at(site, "window_s")).text);
    if (number_at(compliance, "worst_excess_w") > 0)
        document_append(document, ", by up to %s", watts(compliance, "worst_excess_w").text);
    document_append(document, ", and the peak was %s.", watts(compliance, "peak_w").text);
    if (number_at(compliance, "unknown_s") > 0)
        document_append(document, " This coordinator does not know the load for %s of that.",
                        phrase_of_time(number_at(compliance, "unknown_s")).text);
    if (unsecured_s > 0 && !observes(site))
        document_append(document, " For %s the limits alone did not hold it.",
                        phrase_of_time(unsecured_s).text);
    if (number_at(compliance, "worst_shortfall_w") > 0)
        document_append(document, " The worst shortfall was %s.",
                        watts(compliance, "worst_shortfall_w").text);
}

static void add_event(struct document *document, const json_t *site, const json_t *event)
{
    document_paragraph(document, "Limited to %s from %s: ", watts(event, "limit_w").text,
                       phrase_of_span(event).text);
    append_compliance(document, site, json_object_get(event, "compliance"));
}

static struct phrase phrase_of_speed(const json_t *now)
{
    if (!now)
        return (struct phrase){"gone"};
    return is_true_at(now, "paused") ? (struct phrase){"paused"}
                                     : phrase_of_percent(number_at(now, "throughput"));
}

static void add_jobs(struct document *document, const json_t *site)
{
    const json_t *jobs = json_object_get(site, "jobs");
    bool observing = observes(site);

    document_heading(document, "Jobs");
    document_paragraph(document, "%.0f are running.", number_at(site, "job_count"));
    if (json_array_size(jobs))
        document_append(
            document,
            " Limits and power are each GPU's. Speed and lost time are predicted from the curve.");
    document_table(document, (int)json_array_size(jobs));
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i), *now = json_object_get(job, "now");

        document_row(document)->only = medium_for(i);
        document_name(document, "Job", text_at(job, "job"));
        document_cell(document, "GPUs", "%.0f", number_at(job, "gpus"));
        document_name(document, "Curve", text_at(job, "curve"));
        document_cell(document, observing ? "Share" : "Limit", "%s",
                      now ? watts(now, "limit_w").text : "");
        document_cell(document, "Power", "%s", now ? watts(now, "power_w").text : "");
        document_value(document, "Speed", phrase_of_speed(now));
        document_value(document, observing ? "Would lose" : "Lost",
                       phrase_of_time(number_at(job, "lost_s")));
        if (observing)
            document_value(document, "Over share", phrase_of(number_at(job, "excess_j"), "J"));
        else
            document_value(document, "In events",
                           phrase_of_time(number_at(job, "lost_in_events_s")));
    }
}

static void add_limits(struct document *document, const json_t *limits)
{
    if (json_array_size(limits))
        document_heading(document, "Racks and rows");
    document_list(document, (int)json_array_size(limits));
    for (size_t i = 0; i < json_array_size(limits); i++) {
        const json_t *limit = json_array_get(limits, i);

        document_item(document, "%s has limits of %s, of its %s.", text_at(limit, "name"),
                      watts(limit, "committed_w").text, watts(limit, "limit_w").text)
            ->only = medium_for(i);
    }
}

static void add_meters(struct document *document, const json_t *meters)
{
    if (!json_array_size(meters))
        return;
    document_heading(document, "Meters");
    document_table(document, (int)json_array_size(meters));
    for (size_t i = 0; i < json_array_size(meters); i++) {
        const json_t *meter = json_array_get(meters, i);

        document_row(document)->only = medium_for(i);
        document_name(document, "Meter of", text_at(meter, "name"));
        document_name(document, "State", text_at(meter, "state"));
        document_value(document, "Reads", watts(meter, "reading_w"));
        document_value(document, "Other load", watts(meter, "other_w"));
        document_value(document, "Counted as", watts(meter, "counted_w"));
        document_value(document, "Stated", watts(meter, "stated_w"));
    }
}

static const char *meaning_of(const json_t *trouble)
{
    static const char *const meanings[][2] = {
        {"absent", "has never reported"},
        {"silent", "has stopped reporting"},
        {"twinned", "is the name of two daemons, so neither gets a grant"},
        {"unanswering", "reports, but takes no grants"},
        {"stuck", "has a GPU whose limit cannot be changed"},
        {"uncapped", "has no safe share, and so only reports"},
        {"capped", "has a safe share, and so is capped even now"},
        {"misconfigured", "has a higher safe share than the table of nodes says"},
    };

    for (int i = 0; i < COUNT_OF(meanings); i++)
        if (text_at_is(trouble, "state", meanings[i][0]))
            return meanings[i][1];
    return "is in trouble";
}

static void add_troubles(struct document *document, const json_t *site)
{
    const json_t *troubles = json_object_get(site, "troubles");

    document_heading(document, "Nodes");
    document_paragraph(document, "%.0f of %.0f nodes need attention%s",
                       number_at(site, "trouble_count"), number_at(site, "nodes"),
                       json_array_size(troubles) ? ":" : ".");
    document_list(document, (int)json_array_size(troubles));
    for (size_t i = 0; i < json_array_size(troubles); i++) {
        const json_t *trouble = json_array_get(troubles, i);

        document_item(document, "%s %s. Its GPUs count as %s.", text_at(trouble, "node"),
                      meaning_of(trouble), watts(trouble, "counted_w").text)
            ->only = medium_for(i);
    }
}

void describe_site(struct document *document, const json_t *site)
{
    const json_t *events = json_object_get(site, "events");

    document->title = "A site's power";
    add_state(document, site);
    add_power_chart(document, site, json_object_get(site, "history"));
    document_caption(document, "Each point is the highest of its time.");
    document_paragraph(document, "Against the budget, ");
    append_compliance(document, site, json_object_get(site, "compliance"));
    for (size_t i = 0; i < json_array_size(events); i++)
        add_event(document, site, json_array_get(events, i));
    add_jobs(document, site);
    add_limits(document, json_object_get(site, "limits"));
    add_meters(document, json_object_get(site, "meters"));
    add_troubles(document, site);
}

static struct phrase whole_at(const json_t *object, const char *key, const char *unit)
{
    double value = number_at(object, key);

    return isnan(value) ? (struct phrase){"-"} : phrase_format("%.0f%s", value, unit);
}

static void add_lease(struct document *document, const json_t *lease)
{
    static const struct {
        const char *key, *before, *unit;
    } parts[] = {
        {"slurm_job_id", "job", ""},  {"pid", "process", ""},           {"age_s", "for", " s"},
        {"core_mhz", "core", " MHz"}, {"memory_mhz", "memory", " MHz"}, {"limit_w", "limit", " W"},
    };

    if (!json_is_object(lease)) {
        document_words(document, "Lease", "none");
        return;
    }

    const struct passwd *user = getpwuid((uid_t)json_integer_value(json_object_get(lease, "user")));
    document_words(document, "Lease", "user %s",
                   user ? user->pw_name : whole_at(lease, "user", "").text);
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (!isnan(number_at(lease, parts[i].key)))
            document_append(document, ", %s %s", parts[i].before,
                            whole_at(lease, parts[i].key, parts[i].unit).text);
}

static void add_gpu(struct document *document, const json_t *gpu, bool capped)
{
    const json_t *readings = json_object_get(gpu, "readings");
    const json_t *grant = json_object_get(gpu, "grant");

    document_row(document);
    document_value(document, "GPU", whole_at(gpu, "index", ""));
    document_value(document, "Power", whole_at(readings, "power_w", " W"));
    document_value(document, "Limit", whole_at(readings, "limit_w", " W"));
    document_value(document, "Clock", whole_at(readings, "core_mhz", " MHz"));
    if (capped) {
        document_cell(document, "Grant", "%s",
                      is_true_at(grant, "live") ? whole_at(grant, "limit_w", " W").text : "none");
        document_value(document, "Fallback", whole_at(grant, "fallback_w", " W"));
    }
    add_lease(document, json_object_get(gpu, "lease"));
    if (*text_at(gpu, "trouble"))
        document_detail(document, "trouble: %s", text_at(gpu, "trouble"));
}

void describe_node(struct document *document, const json_t *status)
{
    const json_t *gpus = json_object_get(status, "by_gpu"), *site = json_object_get(status, "site");
    const char *basis = text_at(status, "basis");
    bool capped = !isnan(number_at(site, "safe_share_w"));

    document_table(document, 0)->compact = true;
    for (size_t i = 0; i < json_array_size(gpus); i++)
        add_gpu(document, json_array_get(gpus, i), capped);
    if (*text_at(site, "name") && *text_at(site, "node")) {
        document_paragraph(document, "Node %s is %s site %s, ", text_at(site, "node"),
                           is_true_at(site, "connected") ? "connected to" : "cut off from",
                           text_at(site, "name"));
        if (capped)
            document_append(document, "with a safe share of %s.",
                            whole_at(site, "safe_share_w", " W").text);
        else
            document_append(document, "and only reports.");
    }
    document_paragraph(document, "Readings are %s.", *basis ? basis : "of an unknown kind");
}
