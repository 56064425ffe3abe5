#include "report/history_report.h"

#include "report/result_fields.h"
#include "report/site_parts.h"

enum { EVENTS_DESCRIBED = 5, ROWS_MAX = 200 };

static const json_t *compliance_of(const json_t *judged)
{
    return json_object_get(judged, "compliance");
}

static struct phrase time_at(const json_t *fields, const char *key)
{
    return phrase_of_time(number_at(fields, key));
}

/* Unlike a total, what was shed may be below zero. */
static struct phrase energy(double energy_j)
{
    return phrase_of(energy_j / JOULES_IN_WH, "Wh");
}

static struct phrase phrase_of_verdict(const json_t *event)
{
    if (text_at_is(event, "verdict", "met"))
        return phrase_format("%s", is_true_at(event, "partial") ? "Met in the period" : "Met");
    return phrase_format("%s", text_at_is(event, "verdict", "missed") ? "Missed" : "Unknown");
}

/* Completes a sentence that has named a limit. */
static void append_outcome(struct document *document, const json_t *result,
                           const json_t *compliance)
{
    double windows = number_at(compliance, "window_count");
    double missed = number_at(compliance, "windows_missed");
    double unknown = number_at(compliance, "windows_unknown");
    struct phrase all = phrase_format("%s window%s of %s", phrase_of_count(windows).text,
                                      plural(windows), time_at(result, "window_s").text);

    if (missed > 0)
        document_append(document, "was exceeded in %s of %s, by up to %s.",
                        phrase_of_count(missed).text, all.text,
                        watts(compliance, "missed_by_w").text);
    else if (unknown < windows)
        document_append(document, "was kept in %s of %s.", phrase_of_count(windows - unknown).text,
                        all.text);
    else
        document_append(document, "cannot be judged in its %s.", all.text);
    if (unknown > 0 && unknown < windows)
        document_append(document, " %s cannot be judged, for lack of readings.",
                        phrase_of_count(unknown).text);
}

static int count_events(const json_t *events, const char *verdict)
{
    int count = 0;

    for (size_t i = 0; i < json_array_size(events); i++)
        count += text_at_is(json_array_get(events, i), "verdict", verdict);
    return count;
}

static void add_answer(struct document *document, const json_t *result)
{
    const json_t *events = json_object_get(result, "events"), *first = json_array_get(events, 0);
    size_t count = json_array_size(events);

    if (count == 0) {
        document_answer(document, "There was no grid event from %s. The budget ",
                        phrase_of_span(result).text);
        append_outcome(document, result, compliance_of(result));
    } else if (count == 1) {
        document_answer(document, "%s: the limit of %s from %s ", phrase_of_verdict(first).text,
                        watts(first, "limit_w").text, phrase_of_span(first).text);
        append_outcome(document, result, compliance_of(first));
    } else {
        document_answer(document,
                        "%s: of %zu grid events, %d met, %d missed and %d unknown, from %s.",
                        phrase_of_verdict(result).text, count, count_events(events, "met"),
                        count_events(events, "missed"), count_events(events, "unknown"),
                        phrase_of_span(result).text);
    }
    if (is_true_at(first, "partial") || is_true_at(json_array_get(events, count - 1), "partial"))
        document_append(document, " %s goes beyond the period, and only the part within is judged.",
                        count == 1 ? "The event" : "An event");
}

static void add_figures(struct document *document, const json_t *result)
{
    const json_t *events = json_object_get(result, "events"), *first = json_array_get(events, 0);
    const json_t *judged = compliance_of(json_array_size(events) == 1 ? first : result);
    const char *basis = text_at(result, "basis");
    double shed_j = NAN;

    for (size_t i = 0; i < json_array_size(events); i++)
        if (!isnan(number_at(json_array_get(events, i), "shed_j")))
            shed_j = (isnan(shed_j) ? 0 : shed_j) + number_at(json_array_get(events, i), "shed_j");
    if (json_array_size(events) == 1)
        document_figure(document, "Limit", watts(first, "limit_w"), "as the grid asked");
    document_figure(document,
                    json_array_size(events) == 1 ? "Highest window" : "Highest in the period",
                    watts(judged, "peak_w"), basis);
    if (json_array_size(events) == 1)
        document_figure(document, "Baseline", watts(first, "baseline_w"),
                        isnan(number_at(first, "baseline_s")) ? "as given" : basis);
    if (first)
        document_figure(document, "Energy shed", energy(shed_j),
                        phrase_format("%s, against the baseline", basis).text);
    document_figure(document, "Unknown time", time_at(judged, "unknown_s"), "never counted as met");
}

static const char *explain_other_load(const json_t *compliance)
{
    if (text_at_is(compliance, "other_load", "configured"))
        return "a configured constant, and not measured";
    return text_at_is(compliance, "other_load", "metered")
               ? "from meters"
               : "from meters for part of the time, and otherwise a configured constant";
}

static void add_notices(struct document *document, const json_t *result)
{
    if (text_at_is(result, "basis", "simulated"))
        document_notice(document, "These figures are simulated, and are not those of real GPUs.");
    if (*text_at(compliance_of(result), "other_load"))
        document_caption(document, "Besides the GPUs, the figures count other load that is %s.",
                         explain_other_load(compliance_of(result)));
    if (is_true_at(result, "pilot"))
        document_notice(document, "This is a pilot: the site was only observed, and nothing was "
                                  "capped or shed on purpose.");
}

static void add_load_facts(struct document *document, const json_t *result,
                           const json_t *compliance)
{
    double known_s = number_at(compliance, "measured_s") + number_at(compliance, "bounded_s");

    document_fact(document, "time", "%s with every GPU read, %s bounded by limits, %s unknown",
                  time_at(compliance, "measured_s").text, time_at(compliance, "bounded_s").text,
                  time_at(compliance, "unknown_s").text);
    if (known_s > 0) {
        document_fact(document, "drawn", "%s, a mean of %s; the highest window had %s (%s)",
                      energy(number_at(compliance, "energy_j")).text,
                      phrase_of(number_at(compliance, "energy_j") / known_s, "W").text,
                      watts(compliance, "peak_w").text, text_at(result, "basis"));
        if (number_at(compliance, "unmeasured_j") > 0)
            document_append(document, "; unread GPUs may have drawn %s more",
                            energy(number_at(compliance, "unmeasured_j")).text);
        document_fact(document, "other load", "%s of that mean, %s",
                      phrase_of(number_at(compliance, "other_j") / known_s, "W").text,
                      explain_other_load(compliance));
    }
    if (!isnan(number_at(compliance, "meter_w")))
        document_fact(document, "meter", "a mean of %s, over %s", watts(compliance, "meter_w").text,
                      time_at(compliance, "meter_s").text);
    if (number_at(compliance, "worst_shortfall_w") > 0)
        document_fact(document, "shortfall", "up to %s, which no limit or pause could shed",
                      watts(compliance, "worst_shortfall_w").text);
}

static void add_baseline_facts(struct document *document, const json_t *event)
{
    if (isnan(number_at(event, "baseline_w"))) {
        document_fact(document, "baseline",
                      "unknown, since the day before has no measured time "
                      "with the target at the budget");
        return;
    }
    document_fact(document, "baseline", "%s, ", watts(event, "baseline_w").text);
    if (isnan(number_at(event, "baseline_s")))
        document_append(document, "as given");
    else
        document_append(document, "the mean of %s between %s and %s",
                        time_at(event, "baseline_s").text,
                        phrase_of_clock(number_at(event, "baseline_start_s")).text,
                        phrase_of_clock(number_at(event, "baseline_end_s")).text);
    document_fact(document, "energy shed", "%s", energy(number_at(event, "shed_j")).text);
}

/* An event gets a chart of its own where it is only a sliver of the period's. */
static void add_event(struct document *document, const struct history *history,
                      const json_t *result, const json_t *event)
{
    double start_s = number_at(event, "start_s");
    double end_s = fmin(number_at(event, "end_s"), history->to_s);
    double from_s = greater(start_s - event_margin_s(start_s, end_s), history->from_s);
    double to_s = lesser(end_s + event_margin_s(start_s, end_s), history->to_s);

    document_heading(document, "The event of %s", phrase_of_span(event).text);
    if (document->page_path && 3 * (to_s - from_s) < history->to_s - history->from_s) {
        json_auto_t *points = json_of_history_points(history, from_s, to_s);

        add_power_chart(document, result, points);
    }
    document_fact(document, "verdict", "%s: the limit of %s ", phrase_of_verdict(event).text,
                  watts(event, "limit_w").text);
    append_outcome(document, result, compliance_of(event));
    add_load_facts(document, result, compliance_of(event));
    add_baseline_facts(document, event);
}

/* Those that were not met come first, so that a long list hides none. */
static void add_event_table(struct document *document, const json_t *events)
{
    static const char *const order[] = {"missed", "unknown", "met"};
    size_t rows = 0;

    document_heading(document, "Events");
    document_table(document, (int)json_array_size(events));
    for (int rank = 0; rank < COUNT_OF(order); rank++)
        for (size_t i = 0; i < json_array_size(events) && rows < ROWS_MAX; i++) {
            const json_t *event = json_array_get(events, i);
            double start_s = number_at(event, "start_s"), end_s = number_at(event, "end_s");

            if (!text_at_is(event, "verdict", order[rank]))
                continue;
            document_row(document)->only = medium_for(rows++);
            document_words(document, "Verdict", "%s", phrase_of_verdict(event).text);
            document_words(document, "Start", "%s", phrase_of_clock(start_s).text);
            document_value(document, "Duration",
                           isnan(end_s) ? (struct phrase){"open"}
                                        : phrase_of_time(end_s - start_s));
            document_value(document, "Limit", watts(event, "limit_w"));
            document_value(document, "Highest", watts(compliance_of(event), "peak_w"));
            document_value(document, "Baseline", watts(event, "baseline_w"));
            document_value(document, "Shed", energy(number_at(event, "shed_j")));
            document_value(document, "Unknown", time_at(compliance_of(event), "unknown_s"));
        }
}

static void add_period(struct document *document, const json_t *result)
{
    const json_t *gaps = json_object_get(result, "gaps");

    document_heading(document, "The whole period, %s", phrase_of_span(result).text);
    document_fact(document, "budget", "It ");
    append_outcome(document, result, compliance_of(result));
    add_load_facts(document, result, compliance_of(result));
    if (json_array_size(gaps))
        document_heading(document, "Unknown time");
    document_list(document, (int)json_array_size(gaps));
    for (size_t i = 0; i < json_array_size(gaps) && i < ROWS_MAX; i++)
        document_item(document, "%s", phrase_of_span(json_array_get(gaps, i)).text)->only =
            medium_for(i);
}

static void add_jobs(struct document *document, const json_t *result)
{
    const json_t *jobs = json_object_get(result, "jobs");
    double period_s = number_at(result, "end_s") - number_at(result, "start_s");
    bool is_pilot = is_true_at(result, "pilot"), has_pods = false;

    for (size_t i = 0; i < json_array_size(jobs); i++)
        has_pods |= *text_at(json_array_get(jobs, i), "pod") != '\0';
    document_heading(document, "Jobs");
    document_paragraph(document, "%s",
                       json_array_size(jobs)
                           ? "Lost time is work at a job's best speed, predicted from its curve."
                           : "None is known to have lost any work.");
    if (number_at(result, "jobs_known_s") < period_s)
        document_append(document, " This covers %s of the period's %s.",
                        time_at(result, "jobs_known_s").text, phrase_of_time(period_s).text);
    document_table(document, (int)json_array_size(jobs));
    for (size_t i = 0; i < json_array_size(jobs) && i < ROWS_MAX; i++) {
        const json_t *job = json_array_get(jobs, i);

        document_row(document)->only = medium_for(i);
        document_name(document, "Job", text_at(job, "job"));
        if (has_pods)
            document_name(document, "Pod", text_at(job, "pod"));
        document_cell(document, "GPUs", "%.0f", number_at(job, "gpus"));
        document_name(document, "Curve", text_at(job, "curve"));
        document_value(document, is_pilot ? "Would lose" : "Lost", time_at(job, "lost_s"));
        document_value(document, "In events", time_at(job, "lost_in_events_s"));
        if (is_pilot)
            document_value(document, "Over share", energy(number_at(job, "excess_j")));
    }
}

static void add_method(struct document *document, const json_t *result)
{
    document_section(document, "Method");
    document_caption(document,
                     "The site's load is the sum of its GPUs' own readings, each second, and its "
                     "other load. It is not a revenue meter's figure. Its mean is judged over "
                     "windows of %s by the clock, which are cut where an event begins and ends.",
                     time_at(result, "window_s").text);
    document_caption(
        document,
        "A window is missed if that mean was above the limit, or if the site's meter "
        "was, in readings taken during the event. It is met only if all of its time is known. "
        "A GPU without a reading counts at its power limit while that limit is "
        "certain; otherwise the time is unknown.");
    document_caption(document,
                     "Unless it is given, an event's baseline is the mean load in the last hour of "
                     "measured time in which the target was the full budget, within the day before "
                     "the event. So it leaves out ramps and earlier events. The energy shed is the "
                     "baseline less the load, in the event's known time.");
}

void describe_history(struct document *document, const struct history *history,
                      const json_t *result)
{
    const json_t *events = json_object_get(result, "events");
    size_t count = json_array_size(events);

    document->title = "A site's response to the grid";
    add_answer(document, result);
    document_caption(document, "Site: %s", text_at(result, "site"));
    add_figures(document, result);
    add_notices(document, result);
    add_power_chart(document, result, json_object_get(result, "history"));
    document_caption(document, "Each point is the mean of its time, and includes the other load.");
    if (count > 1)
        add_event_table(document, events);
    for (size_t i = 0; count <= EVENTS_DESCRIBED && i < count; i++)
        add_event(document, history, result, json_array_get(events, i));
    add_period(document, result);
    add_jobs(document, result);
    add_method(document, result);
}
