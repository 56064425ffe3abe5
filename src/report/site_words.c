#include "report/site_words.h"

#include <math.h>

#include "base/text.h"

/* Made printable, and cut short. */
static struct phrase site_text(const json_t *fields, const char *key)
{
    struct phrase phrase;

    TEXT_COPY(phrase.text, text_at(fields, key));
    text_make_printable(phrase.text);
    return phrase;
}

static struct phrase watts(const json_t *fields, const char *key)
{
    return phrase_of(number_at(fields, key), "W");
}

static bool says(const json_t *fields, const char *key, const char *word)
{
    return strcmp(site_text(fields, key).text, word) == 0;
}

static bool observes(const json_t *site)
{
    return says(site, "role", "observer");
}

struct sentence say_site_state(const json_t *site)
{
    struct sentence sentence = {""};
    double shortfall_w = number_at(site, "shortfall_w");

    if (says(site, "role", "standby"))
        TEXT_APPEND(sentence.text,
                    "This coordinator no longer leads, so all this is out of date. ");
    TEXT_APPEND(sentence.text, "The site draws %s (%s, with its other loads as configured) of a ",
                watts(site, "measured_w").text, site_text(site, "basis").text);
    if (number_at(site, "target_w") < number_at(site, "budget_w"))
        TEXT_APPEND(sentence.text, "target of %s, below its ", watts(site, "target_w").text);
    TEXT_APPEND(sentence.text, "budget of %s. ", watts(site, "budget_w").text);
    if (observes(site))
        TEXT_APPEND(sentence.text, "It is only observed, and nothing is capped.");
    else
        TEXT_APPEND(sentence.text, "Its limits add up to at most %s.",
                    watts(site, "committed_w").text);
    if (number_at(site, "unmeasured_w") > 0)
        TEXT_APPEND(sentence.text, " GPUs without readings may draw %s more.",
                    watts(site, "unmeasured_w").text);
    if (shortfall_w > 0)
        TEXT_APPEND(sentence.text, " There is a shortfall of %s, which no limit or pause can shed.",
                    watts(site, "shortfall_w").text);
    else if (number_at(site, "beyond_limits_w") > 0)
        TEXT_APPEND(sentence.text,
                    " The last %s is beyond what limits can reach, and is shed by pausing.",
                    watts(site, "beyond_limits_w").text);
    if (json_is_true(json_object_get(site, "floors_broken")))
        TEXT_APPEND(sentence.text, " Some jobs are below their floors.");
    return sentence;
}

static void add_compliance(struct sentence *sentence, const json_t *site, const json_t *compliance)
{
    double unsecured_s = number_at(compliance, "unsecured_s");

    if (!(number_at(compliance, "window_count") > 0)) {
        TEXT_APPEND(sentence->text, "no window has ended yet.");
        return;
    }
    TEXT_APPEND(sentence->text, "%.0f of %.0f windows of %s were over",
                number_at(compliance, "windows_over"), number_at(compliance, "window_count"),
                phrase_of_time(number_at(site, "window_s")).text);
    if (number_at(compliance, "worst_excess_w") > 0)
        TEXT_APPEND(sentence->text, ", by up to %s", watts(compliance, "worst_excess_w").text);
    TEXT_APPEND(sentence->text, ", and the peak was %s.", watts(compliance, "peak_w").text);
    if (unsecured_s > 0 && !observes(site))
        TEXT_APPEND(sentence->text, " For %s the limits alone did not hold it.",
                    phrase_of_time(unsecured_s).text);
    if (number_at(compliance, "worst_shortfall_w") > 0)
        TEXT_APPEND(sentence->text, " The worst shortfall was %s.",
                    watts(compliance, "worst_shortfall_w").text);
}

struct sentence say_site_record(const json_t *site)
{
    struct sentence sentence = {"Against the budget, "};

    add_compliance(&sentence, site, json_object_get(site, "compliance"));
    return sentence;
}

struct sentence say_site_event(const json_t *site, const json_t *event)
{
    struct sentence sentence = {""};

    TEXT_APPEND(sentence.text, "Limited to %s from %s UTC until ", watts(event, "limit_w").text,
                phrase_of_date(number_at(event, "start_s")).text);
    if (isnan(number_at(event, "end_s")))
        TEXT_APPEND(sentence.text, "further notice: ");
    else
        TEXT_APPEND(sentence.text, "%s UTC: ", phrase_of_date(number_at(event, "end_s")).text);
    add_compliance(&sentence, site, json_object_get(event, "compliance"));
    return sentence;
}

struct sentence say_site_trouble(const json_t *trouble)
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
    struct sentence sentence = {""};
    const char *meaning = "is in trouble";

    for (int i = 0; i < COUNT_OF(meanings); i++)
        meaning = says(trouble, "state", meanings[i][0]) ? meanings[i][1] : meaning;
    TEXT_APPEND(sentence.text, "%s %s. Its GPUs count as %s.", site_text(trouble, "node").text,
                meaning, watts(trouble, "counted_w").text);
    return sentence;
}

struct sentence say_site_limit(const json_t *limit)
{
    struct sentence sentence = {""};

    TEXT_APPEND(sentence.text, "%s has limits of %s, of its %s.", site_text(limit, "name").text,
                watts(limit, "committed_w").text, watts(limit, "limit_w").text);
    return sentence;
}

static struct phrase phrase_of_speed(const json_t *now)
{
    if (!now)
        return (struct phrase){"gone"};
    return json_is_true(json_object_get(now, "paused"))
               ? (struct phrase){"paused"}
               : phrase_of_percent(number_at(now, "throughput"));
}

struct job_row site_job_row(const json_t *site, const json_t *job)
{
    static const struct job_row leading = {
        {{"Job"}, {"GPUs"}, {"Curve"}, {"Limit"}, {"Power"}, {"Speed"}, {"Lost"}, {"In events"}}};
    static const struct job_row observing = {{{"Job"},
                                              {"GPUs"},
                                              {"Curve"},
                                              {"Share"},
                                              {"Power"},
                                              {"Speed"},
                                              {"Would lose"},
                                              {"Over share"}}};
    const json_t *now = json_object_get(job, "now");
    struct phrase gpus, none = {""};

    if (!job)
        return observes(site) ? observing : leading;
    text_format(gpus.text, sizeof gpus.text, "%.0f", number_at(job, "gpus"));
    return (struct job_row){{
        site_text(job, "job"),
        gpus,
        site_text(job, "curve"),
        now ? watts(now, "limit_w") : none,
        now ? watts(now, "power_w") : none,
        phrase_of_speed(now),
        phrase_of_time(number_at(job, "lost_s")),
        observes(site) ? phrase_of(number_at(job, "excess_j"), "J")
                       : phrase_of_time(number_at(job, "lost_in_events_s")),
    }};
}
