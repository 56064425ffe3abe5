#include "report/allocation_report.h"

#include "base/text.h"

enum { NAME_WIDTH_MAX = 48 };

#define PROVEN 1e-6 /* a result this near its bound is the best */

static bool fleet_is_weighted(const struct fleet *fleet)
{
    for (int job = 1; job < fleet->job_count; job++)
        if (fleet->jobs[job].weight != fleet->jobs[0].weight)
            return true;
    return false;
}

struct sentence say_allocation(const struct allocation_result *result)
{
    const struct fleet *fleet = &result->fleet;
    struct sentence answer;

    text_format(answer.text, sizeof answer.text,
                "Drawing %s under a budget of %s, %d job%s predicted to keep %.2f%% of %s best "
                "throughput, against %.2f%% with equal limits.",
                phrase_of(result->chosen.loads_w[SITE], "W").text,
                phrase_of(fleet->limits[SITE].power_w, "W").text, fleet->job_count,
                fleet->job_count == 1 ? " is" : "s are", 100 * result->chosen.throughput,
                fleet->job_count == 1 ? "its" : "their", 100 * result->equal.throughput);
    if (fleet_is_weighted(fleet))
        TEXT_APPEND(answer.text, " By weight that is %.2f%% against %.2f%%.",
                    100 * result->chosen.weighted, 100 * result->equal.weighted);
    if (result->simulated)
        TEXT_APPEND(answer.text, " Some curves are from simulated GPUs.");
    return answer;
}

struct sentence say_optimality(const struct allocation_result *result)
{
    struct sentence sentence = {"No other split keeps more."};

    if (result->chosen.bound - result->chosen.weighted > PROVEN)
        text_format(sentence.text, sizeof sentence.text, "No split can keep over %.3f%%%s.",
                    100 * result->chosen.bound,
                    fleet_is_weighted(&result->fleet) ? " by weight" : "");
    return sentence;
}

static int name_width(const struct fleet *fleet)
{
    int width = (int)strlen("Limit");

    for (int job = 0; job < fleet->job_count; job++)
        width = max_int(width, text_width(fleet->jobs[job].name));
    for (int limit = SITE + 1; limit < fleet->limit_count; limit++)
        width = max_int(width, text_width(fleet->limits[limit].name));
    return min_int(width, NAME_WIDTH_MAX);
}

static void print_name(FILE *out, const char *name, int width)
{
    fprintf(out, "  %s%*s", name, max_int(width - text_width(name), 0), "");
}

void text_print_allocation(FILE *out, const struct allocation_result *result)
{
    const struct fleet *fleet = &result->fleet;
    int width = name_width(fleet);

    fprintf(out, "%s\n%s\n\n", say_allocation(result).text, say_optimality(result).text);
    print_name(out, "Job", width);
    fprintf(out, " %7s %10s %10s %7s %13s\n", "GPUs", "Power", "Each GPU", "Keeps", "Equal limits");
    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double power_w = result->chosen.power_w[i];

        print_name(out, job->name, width);
        fprintf(out, " %7d %10s %10s %6.1f%% %12.1f%%\n", job->gpus, phrase_of(power_w, "W").text,
                phrase_of(power_w / job->gpus, "W").text, 100 * fleet_job_keeps(job, power_w),
                100 * fleet_job_keeps(job, result->equal.power_w[i]));
    }
    if (fleet->limit_count == 1)
        return;
    fputc('\n', out);
    print_name(out, "Limit", width);
    fprintf(out, " %10s %10s\n", "Given", "Allowed");
    for (int i = SITE + 1; i < fleet->limit_count; i++) {
        print_name(out, fleet->limits[i].name, width);
        fprintf(out, " %10s %10s\n", phrase_of(result->chosen.loads_w[i], "W").text,
                phrase_of(fleet->limits[i].power_w, "W").text);
    }
}

struct sentence say_shortfall(const struct fleet *fleet, const struct shortfall *shortfall)
{
    struct sentence sentence;

    text_format(sentence.text, sizeof sentence.text,
                "the jobs do not fit: at their lowest points or floors the shortfall is %.7g W",
                shortfall->short_w);
    if (shortfall->curable)
        TEXT_APPEND(sentence.text, " (pause %d of the %d, as below)", shortfall->paused_count,
                    fleet->job_count);
    else
        TEXT_APPEND(sentence.text, ", and their GPUs would draw too much even if paused");
    return sentence;
}

void text_print_shortfall(FILE *out, const struct fleet *fleet, const struct shortfall *shortfall)
{
    for (int i = SITE; i < fleet->limit_count; i++)
        if (!power_fits(shortfall->needs_w[i], fleet->limits[i].power_w))
            fprintf(out, "  %s allows %s, and its jobs need %s\n", fleet->limits[i].name,
                    phrase_of(fleet->limits[i].power_w, "W").text,
                    phrase_of(shortfall->needs_w[i], "W").text);
    for (int i = 0; shortfall->curable && i < fleet->job_count; i++)
        if (shortfall->paused[i])
            fprintf(out, "  pause %s, which needs %s\n", fleet->jobs[i].name,
                    phrase_of(fleet_job_least_w(&fleet->jobs[i]), "W").text);
}
