#include "report/holding_report.h"

#include <math.h>

#include "base/text.h"
#include "report/json.h"
#include "report/page.h"
#include "report/phrase.h"

static struct sentence say_budget(const struct holding *holding, const char *basis)
{
    struct terms terms = holding->terms;
    struct sentence text;

    text_format(text.text, sizeof text.text, "The budget %s %s",
                holding->budget_changed ? "ended at" : "was", phrase_of(terms.budget_w, "W").text);
    if (holding->node_share < 1)
        TEXT_APPEND(text.text, ", of which these GPUs had %s",
                    phrase_of_percent(holding->node_share).text);
    if (holding->rationed_share > 0)
        TEXT_APPEND(text.text, ", or for %s of the time the site's lower grant, down to %s",
                    phrase_of_percent(holding->rationed_share).text,
                    phrase_of(holding->least_grant_w, "W").text);
    if (isnan(holding->over)) {
        TEXT_APPEND(text.text, ", and no whole window was read.");
        return text;
    }
    TEXT_APPEND(text.text, ". Over %s, power broke it %s of the time (%s; %s allowed)",
                terms.window_s > 0 ? phrase_of_time(terms.window_s).text : "single readings",
                phrase_of_percent(holding->over).text, basis,
                phrase_of_percent(terms.violations).text);
    if (holding->over_in_look > 0)
        TEXT_APPEND(text.text, ": %s to measure the uncontrolled job, and %s otherwise",
                    phrase_of_percent(holding->over_in_look).text,
                    phrase_of_percent(holding->over - holding->over_in_look).text);
    TEXT_APPEND(text.text, ".");
    if (holding->unread_share > 0)
        TEXT_APPEND(text.text, " That leaves out %s of the run, which could not be read.",
                    phrase_of_percent(holding->unread_share).text);
    return text;
}

static struct sentence say_means(const struct holding *holding)
{
    struct sentence text = {"Clocks and power limits could not be changed."};

    if (!isnan(holding->throttled_share))
        text_format(text.text, sizeof text.text,
                    "Clocks and power limits held the job back %s of the time.",
                    phrase_of_percent(holding->throttled_share).text);
    if (holding->concurrency && holding->concurrency < holding->batch_size)
        TEXT_APPEND(text.text, " Batches of %d ended in waves of %d.", holding->batch_size,
                    holding->concurrency);
    else if (holding->concurrency)
        TEXT_APPEND(text.text, " Batches of %d ended whole.", holding->batch_size);
    return text;
}

static struct sentence say_cost(const struct holding *holding)
{
    struct yield run = holding->run, alone = holding->uncontrolled;
    struct sentence text = {"The job marked no steps or tokens, so its cost in speed is unknown."};

    if (isnan(run.per_s))
        return text;
    text_format(text.text, sizeof text.text, "It made %s %s a joule and %s a second",
                phrase_of_number(run.per_j).text, holding->unit, phrase_of_number(run.per_s).text);
    if (holding->never_held)
        TEXT_APPEND(text.text, ", the same as uncontrolled: nothing held it back.");
    else if (isnan(alone.per_j) || isnan(run.per_j))
        TEXT_APPEND(text.text, ". It never ran uncontrolled for long enough to compare.");
    else
        TEXT_APPEND(text.text, ": %+.1f%% and %+.1f%% against uncontrolled, which drew %s for %s.",
                    100 * (run.per_j / alone.per_j - 1), 100 * (run.per_s / alone.per_s - 1),
                    phrase_of(alone.power_w, "W").text, phrase_of_time(alone.seconds).text);
    return text;
}

void text_print_holding(FILE *out, const struct holding *holding, const char *basis)
{
    fprintf(out, "%s\n%s\n%s\n", say_budget(holding, basis).text, say_means(holding).text,
            say_cost(holding).text);
}

void page_holding(FILE *out, const struct holding *holding, const char *basis)
{
    page_answer(out, say_budget(holding, basis).text);
    page_answer(out, say_means(holding).text);
    page_answer(out, say_cost(holding).text);
}

static json_t *json_of_yield(struct yield yield)
{
    return json_pack("{sf so so so}", "time_s", yield.seconds, "work_per_s",
                     number_or_null(yield.per_s), "work_per_j", number_or_null(yield.per_j),
                     "power_w", number_or_null(yield.power_w));
}

json_t *json_of_holding(const struct holding *holding)
{
    return json_pack("{sf sb sf so so sf sf so so so so so so sb ss so so}",            //
                     "budget_w", holding->terms.budget_w,                               //
                     "changed", holding->budget_changed,                                //
                     "node_share", holding->node_share,                                 //
                     "rationed_share", number_or_null(holding->rationed_share),         //
                     "least_grant_w", number_or_null(holding->least_grant_w),           //
                     "window_s", holding->terms.window_s,                               //
                     "violations", holding->terms.violations,                           //
                     "over_budget", number_or_null(holding->over),                      //
                     "over_budget_uncontrolled", number_or_null(holding->over_in_look), //
                     "unread_share", number_or_null(holding->unread_share),             //
                     "peak_w", number_or_null(holding->peak_w),                         //
                     "throttled_share", number_or_null(holding->throttled_share),       //
                     "concurrency", count_or_null(holding->concurrency),                //
                     "update_breaks_budget", holding->update_breaks,                    //
                     "work_unit", holding->unit,                                        //
                     "run", json_of_yield(holding->run),                                //
                     "uncontrolled", json_of_yield(holding->uncontrolled));
}
