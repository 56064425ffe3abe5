#include "report/sweep_report.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "report/grid.h"
#include "report/page.h"
#include "report/plot.h"

static const char *const verdicts[] = {
    [UNCLEAR] = "unclear", [NO_AUTHORITY] = "no", [AUTHORITY] = "yes"};

static const char *const units[LEVERS] = {[LEVER_CLOCK] = " MHz", [LEVER_POWER_LIMIT] = " W"};

static const char *basis_of(struct swept_job job)
{
    return job.simulated ? "simulated" : "measured";
}

static struct phrase say_setting(enum lever_kind kind, double value)
{
    struct phrase phrase;

    if (kind == LEVER_PAUSE)
        text_format(phrase.text, sizeof phrase.text, "%g%%", 100 * value);
    else
        text_format(phrase.text, sizeof phrase.text, "%g%s", value, units[kind] ? units[kind] : "");
    return phrase;
}

/* From the end that should draw most power to the other. */
static struct phrase say_range(enum lever_kind kind, const struct menu *menu)
{
    int from = kind == LEVER_PAUSE ? 0 : menu->count - 1;
    struct phrase phrase = say_setting(kind, menu->values[from]);

    TEXT_APPEND(phrase.text, " to %s",
                say_setting(kind, menu->values[menu->count - 1 - from]).text);
    return phrase;
}

struct sentence say_authority(enum lever_kind kind, const struct swept_lever *lever)
{
    static const char *const findings[] = {[UNCLEAR] = "may or may not have authority",
                                           [NO_AUTHORITY] = "has no authority",
                                           [AUTHORITY] = "has authority"};
    struct sentence sentence;

    text_format(sentence.text, sizeof sentence.text,
                "The lever %s %s: from %s, peak power changes by %s%% and throughput by %s%%.",
                lever_name(kind), findings[lever_authority(lever)],
                say_range(kind, &lever->menu).text,
                phrase_of_tally(&lever->drops[PEAK_W], -100, 1).text,
                phrase_of_tally(&lever->drops[RATE], -100, 1).text);
    return sentence;
}

static struct sentence say_answer(struct swept_job job)
{
    static const char *const openings[] = {[AUTHORITY] = "Levers with authority over peak power",
                                           [NO_AUTHORITY] = "Without",
                                           [UNCLEAR] = "Needing more rounds",
                                           [NOT_SWEPT] = "Not swept"};
    struct sentence answer = {""};

    for (int verdict = AUTHORITY; verdict >= NOT_SWEPT; verdict--) {
        struct phrase list = {""};
        for (enum lever_kind kind = 0; kind < LEVERS; kind++)
            if ((int)lever_authority(&job.sweep->levers[kind]) == verdict)
                TEXT_APPEND(list.text, "%s%s", *list.text ? ", " : "", lever_name(kind));
        if (*list.text || verdict == AUTHORITY)
            TEXT_APPEND(answer.text, "%s: %s. ", openings[verdict],
                        *list.text ? list.text : "none");
    }
    TEXT_APPEND(answer.text, "(%s; %d whole rounds, 95%% intervals)", basis_of(job),
                max_int(job.sweep->round - 1, 0));
    return answer;
}

static void fill_levers(struct grid *grid, struct swept_job job)
{
    static const char *const headings[] = {"Range", "Peak power, %", "Mean power, %",
                                           "Throughput, %", "Authority"};

    *grid = (struct grid){0};
    grid_row(grid, "Lever");
    for (int i = 0; i < COUNT_OF(headings); i++)
        grid_cell(grid, "%s", headings[i]);
    for (enum lever_kind kind = 0; kind < LEVERS; kind++) {
        const struct swept_lever *lever = &job.sweep->levers[kind];
        if (lever_authority(lever) == NOT_SWEPT)
            continue;
        grid_row(grid, "%s", lever_name(kind));
        grid_cell(grid, "%s", say_range(kind, &lever->menu).text);
        for (int gauge = 0; gauge < GAUGES; gauge++)
            grid_cell(grid, "%s", phrase_of_tally(&lever->drops[gauge], -100, 1).text);
        grid_cell(grid, "%s", verdicts[lever_authority(lever)]);
    }
}

static void fill_settings(struct grid *grid, struct swept_job job)
{
    *grid = (struct grid){0};
    grid_row(grid, "Setting");
    grid_cell(grid, "Peak power, W");
    grid_cell(grid, "Mean power, W");
    grid_cell(grid, "Throughput, %s/s", job.unit);
    for (enum lever_kind kind = 0; kind < LEVERS; kind++) {
        const struct swept_lever *lever = &job.sweep->levers[kind];
        for (int i = 0; i < lever->menu.count; i++) {
            const struct tally *gauges = lever->settings[i].gauges;
            grid_row(grid, "%s %s", lever_name(kind),
                     say_setting(kind, lever->menu.values[i]).text);
            for (int gauge = 0; gauge < GAUGES; gauge++)
                grid_cell(grid, "%s",
                          phrase_of_tally(&gauges[gauge], 1, gauges[gauge].mean < 10 ? 3 : 1).text);
        }
    }
}

void text_print_sweep(FILE *out, struct swept_job job)
{
    struct grid grid;

    fprintf(out, "%s\n", say_answer(job).text);
    if (job.sweep->trial_count == 0)
        return;
    fputc('\n', out);
    fill_levers(&grid, job);
    grid_print(out, &grid);
    fputc('\n', out);
    fill_settings(&grid, job);
    grid_print(out, &grid);
}

static void page_drops(FILE *out, struct swept_job job, enum gauge_kind gauge, const char *title)
{
    const char *names[LEVERS];
    double values[LEVERS];
    struct bars bars = {
        .label = title, .x_title = title, .parts = 1, .row_names = names, .values = values};

    for (enum lever_kind kind = 0; kind < LEVERS; kind++) {
        names[bars.rows] = lever_name(kind);
        values[bars.rows] = 100 * job.sweep->levers[kind].drops[gauge].mean;
        bars.rows += job.sweep->levers[kind].menu.count > 0;
    }
    plot_bars(out, bars);
}

void page_sweep(FILE *out, struct swept_job job)
{
    struct grid grid;

    page_answer(out, say_answer(job).text);
    if (job.sweep->trial_count == 0)
        return;
    fputs("<h2>Each lever, from end to end</h2>\n", out);
    fill_levers(&grid, job);
    grid_print_html(out, &grid);
    page_drops(out, job, PEAK_W, "Peak power shed (%)");
    page_drops(out, job, RATE, "Throughput lost (%)");
    fputs("<h2>Each setting</h2>\n", out);
    fill_settings(&grid, job);
    grid_print_html(out, &grid);
}

bool html_write_sweep(const char *path, struct swept_job job, struct error *error)
{
    struct draft page;

    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, "What moves a job's power");
    page_sweep(page.file, job);
    return draft_commit(&page, error);
}

json_t *json_of_swept_lever(enum lever_kind kind, const struct swept_lever *lever)
{
    json_t *settings = json_array();

    for (int i = 0; i < lever->menu.count; i++) {
        const struct tally *gauges = lever->settings[i].gauges;
        settings = json_append(settings, json_pack("{sf sI so so so}",                       //
                                                   "setting", lever->menu.values[i],         //
                                                   "turns", (json_int_t)gauges[RATE].count,  //
                                                   "peak_w", json_of_tally(&gauges[PEAK_W]), //
                                                   "mean_w", json_of_tally(&gauges[MEAN_W]), //
                                                   "work_per_s", json_of_tally(&gauges[RATE])));
    }
    return json_pack("{ss ss so so so so}",                                 //
                     "lever", lever_name(kind),                             //
                     "authority", verdicts[lever_authority(lever)],         //
                     "peak_drop", json_of_tally(&lever->drops[PEAK_W]),     //
                     "mean_drop", json_of_tally(&lever->drops[MEAN_W]),     //
                     "throughput_drop", json_of_tally(&lever->drops[RATE]), //
                     "settings", settings);
}

json_t *json_of_sweep(struct swept_job job)
{
    json_t *levers = json_array();

    for (enum lever_kind kind = 0; kind < LEVERS; kind++)
        if (job.sweep->levers[kind].menu.count)
            levers = json_append(levers, json_of_swept_lever(kind, &job.sweep->levers[kind]));
    return json_pack("{si ss ss si sf so}", "version", RESULT_VERSION, "basis", basis_of(job),
                     "work_unit", job.unit, "rounds", max_int(job.sweep->round - 1, 0), "window_s",
                     job.sweep->window_s, "levers", levers);
}
