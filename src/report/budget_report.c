#include "report/budget_report.h"

#include <math.h>

#include "base/json.h"
#include "base/phrase.h"
#include "base/text.h"
#include "report/page.h"

static struct sentence say_budget(const struct budget_result *budget_result, const char *basis)
{
    struct terms terms = budget_result->terms;
    struct sentence text;

    text_format(text.text, sizeof text.text, "The budget %s %s",
                budget_result->budget_changed ? "ended at" : "was",
                phrase_of(terms.budget_w, "W").text);
    if (budget_result->node_share < 1)
        TEXT_APPEND(text.text, ", of which these GPUs had %s",
                    phrase_of_percent(budget_result->node_share).text);
    if (budget_result->rationed_share > 0)
        TEXT_APPEND(text.text, ", or for %s of the time the site's lower grant, down to %s",
                    phrase_of_percent(budget_result->rationed_share).text,
                    phrase_of(budget_result->least_grant_w, "W").text);
    if (isnan(budget_result->over)) {
        TEXT_APPEND(text.text, ", and no whole window was read.");
        return text;
    }
    TEXT_APPEND(text.text, ". Over %s, power broke it %s of the time (%s; %s allowed)",
                terms.window_s > 0 ? phrase_of_time(terms.window_s).text : "single readings",
                phrase_of_percent(budget_result->over).text, basis,
                phrase_of_percent(terms.violations).text);
    if (budget_result->over_in_look > 0)
        TEXT_APPEND(text.text, ": %s to measure the uncontrolled job, and %s otherwise",
                    phrase_of_percent(budget_result->over_in_look).text,
                    phrase_of_percent(budget_result->over - budget_result->over_in_look).text);
    TEXT_APPEND(text.text, ".");
    if (budget_result->unread_share > 0)
        TEXT_APPEND(text.text, " That leaves out %s of the run, which could not be read.",
                    phrase_of_percent(budget_result->unread_share).text);
    return text;
}

static struct sentence say_means(const struct budget_result *budget_result)
{
    struct sentence text = {"Clocks and power limits could not be changed."};

    if (!isnan(budget_result->throttled_share))
        text_format(text.text, sizeof text.text,
                    "Clocks and power limits held the job back %s of the time.",
                    phrase_of_percent(budget_result->throttled_share).text);
    if (budget_result->concurrency && budget_result->concurrency < budget_result->batch_size)
        TEXT_APPEND(text.text, " Batches of %d ended in waves of %d.", budget_result->batch_size,
                    budget_result->concurrency);
    else if (budget_result->concurrency)
        TEXT_APPEND(text.text, " Batches of %d ended whole.", budget_result->batch_size);
    return text;
}

static struct sentence say_cost(const struct budget_result *budget_result)
{
    struct yield run = budget_result->run, alone = budget_result->uncontrolled;
    struct sentence text = {"The job marked no steps or tokens, so its cost in speed is unknown."};

    if (isnan(run.per_s))
        return text;
    text_format(text.text, sizeof text.text, "It made %s %s a joule and %s a second",
                phrase_of_number(run.per_j).text, budget_result->unit,
                phrase_of_number(run.per_s).text);
    if (budget_result->never_held)
        TEXT_APPEND(text.text, ", the same as uncontrolled: nothing held it back.");
    else if (isnan(alone.per_j) || isnan(run.per_j))
        TEXT_APPEND(text.text, ". It never ran uncontrolled for long enough to compare.");
    else
        TEXT_APPEND(text.text, ": %+.1f%% and %+.1f%% against uncontrolled, which drew %s for %s.",
                    100 * (run.per_j / alone.per_j - 1), 100 * (run.per_s / alone.per_s - 1),
                    phrase_of(alone.power_w, "W").text, phrase_of_time(alone.seconds).text);
    return text;
}

void text_print_budget_result(FILE *out, const struct budget_result *budget_result,
                              const char *basis)
{
    fprintf(out, "%s\n%s\n%s\n", say_budget(budget_result, basis).text,
            say_means(budget_result).text, say_cost(budget_result).text);
}

void page_budget_result(FILE *out, const struct budget_result *budget_result, const char *basis)
{
    page_answer(out, say_budget(budget_result, basis).text);
    page_answer(out, say_means(budget_result).text);
    page_answer(out, say_cost(budget_result).text);
}

static json_t *json_of_yield(struct yield yield)
{
    return json_pack("{sf so so so}", "time_s", yield.seconds, "work_per_s",
                     number_or_null(yield.per_s), "work_per_j", number_or_null(yield.per_j),
                     "power_w", number_or_null(yield.power_w));
}

json_t *json_of_budget_result(const struct budget_result *budget_result)
{
    return json_pack("{sf sb sf so so sf sf so so so so so so sb ss so so}",                  //
                     "budget_w", budget_result->terms.budget_w,                               //
                     "changed", budget_result->budget_changed,                                //
                     "node_share", budget_result->node_share,                                 //
                     "rationed_share", number_or_null(budget_result->rationed_share),         //
                     "least_grant_w", number_or_null(budget_result->least_grant_w),           //
                     "window_s", budget_result->terms.window_s,                               //
                     "violations", budget_result->terms.violations,                           //
                     "over_budget", number_or_null(budget_result->over),                      //
                     "over_budget_uncontrolled", number_or_null(budget_result->over_in_look), //
                     "unread_share", number_or_null(budget_result->unread_share),             //
                     "peak_w", number_or_null(budget_result->peak_w),                         //
                     "throttled_share", number_or_null(budget_result->throttled_share),       //
                     "concurrency", count_or_null(budget_result->concurrency),                //
                     "update_breaks_budget", budget_result->update_breaks,                    //
                     "work_unit", budget_result->unit,                                        //
                     "run", json_of_yield(budget_result->run),                                //
                     "uncontrolled", json_of_yield(budget_result->uncontrolled));
}
