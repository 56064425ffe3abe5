#include "report/sizing_report.h"

#include "base/file.h"
#include "report/page.h"
#include "report/plot.h"

enum { TRACES_SHOWN = 100, DELAYS_SHOWN = 12, CELL_NAME_MAX = 60 };

static const char *const pilot_checks[] = {
    "Meter the real site at its breakers for weeks, over their own trip times. These figures leave "
    "out processors, fans, networks and cooling, and anything quicker than the logs' readings.",
    "See whether jobs move together. Here they are independent, but a restart after an outage, "
    "shared storage or one scheduler's tick can align them.",
    "Run the largest synchronous job that the site will ever take, and the busiest.",
    "See how long a stagger lasts. Here each job repeats its trace exactly, and real ones drift.",
    "Show that power limits hold the site when a node or its controller fails, and what they cost "
    "in throughput, before any figure below the aligned peak is relied on.",
};

static void print_tile(FILE *out, const struct sizing *sizing, const char *name,
                       enum arrangement arrangement)
{
    page_tile(out, name, phrase_of(sizing->scenarios[arrangement].capacity_w, "W").text,
              sizing_basis(sizing));
}

static void print_tiles(FILE *out, const struct sizing *sizing)
{
    fputs("<div class='tiles'>\n", out);
    page_tile(out, "Rating", phrase_of(sizing->nameplate_w, "W").text, "as given");
    print_tile(out, sizing, "Synchronous peak", SYNCHRONOUS);
    print_tile(out, sizing, "Aligned peak", ALIGNED);
    print_tile(out, sizing, "Needed at the risk", AT_RANDOM);
    print_tile(out, sizing, "Staggered peak", STAGGERED);
    fputs("</div>\n", out);
}

static void print_capacities(FILE *out, const struct sizing *sizing)
{
    const char *names[1 + ARRANGEMENTS] = {"Rating"};
    double values_kw[1 + ARRANGEMENTS] = {sizing->nameplate_w / 1e3};

    for (enum arrangement each = 0; each < ARRANGEMENTS; each++) {
        names[1 + each] = arrangement_names[each];
        values_kw[1 + each] = sizing->scenarios[each].capacity_w / 1e3;
    }
    plot_bars(out, (struct bars){"Capacity needed", "Capacity (kW)", COUNT_OF(names), 1, names,
                                 NULL, values_kw});
}

static struct plot power_plot(const struct sizing *sizing, const char *label, const char *x_title)
{
    bool budgeted = !isnan(sizing->terms.budget_w);

    return (struct plot){.label = label,
                         .x_title = x_title,
                         .y_title = "Power (kW)",
                         .limit_name = budgeted ? "Budget" : "Rating",
                         .limit = (budgeted ? sizing->terms.budget_w : sizing->nameplate_w) / 1e3};
}

static void print_starts(FILE *out, const struct sizing *sizing)
{
    double percents[STARTS_MAX], peaks_kw[STARTS_MAX];

    for (int i = 0; i < sizing->starts; i++) {
        percents[i] = 100.0 * (i + 1) / sizing->starts;
        peaks_kw[i] = sizing->random_peaks_w[i] / 1e3;
    }
    fputs("<h3>The peaks of the random starts, from lowest to highest</h3>\n", out);
    plot_line(out, power_plot(sizing, "Peaks of random starts", "Starts that peak no higher (%)"),
              &(struct plot_line){sizing->starts, percents, peaks_kw, NULL, NULL});
}

static void print_sketch(FILE *out, const struct sizing *sizing, const char *name,
                         const struct sketch *sketch)
{
    struct time_unit unit = time_unit_for(sizing->terms.horizon_s);
    struct sketch shown = *sketch;

    for (int i = 0; i < shown.count; i++) {
        shown.at_s[i] /= unit.seconds;
        shown.low_w[i] /= 1e3;
        shown.mean_w[i] /= 1e3;
        shown.high_w[i] /= 1e3;
    }
    fprintf(out, "<h3>%s</h3>\n", name);
    plot_line(
        out, power_plot(sizing, "Power against time", unit.title),
        &(struct plot_line){shown.count, shown.at_s, shown.mean_w, shown.low_w, shown.high_w});
}

static void print_traces(FILE *out, const struct sizing *sizing)
{
    const struct mix *mix = &sizing->mix;
    const int *delays_s = sizing->delays_s;

    fputs("<h2>Traces</h2>\n<div class='grid-table'><table>\n<tr><th>Trace<th>Copies<th>GPUs"
          "<th>Length<th>Peak, of rating<th>Least risk<th>Delays (s)\n",
          out);
    for (int i = 0; i < min_int(mix->trace_count, TRACES_SHOWN);
         delays_s += mix->traces[i++].copies) {
        const struct job_trace *trace = &mix->traces[i];

        fputs("<tr><td class='name'>", out);
        page_name(out, trace->name, CELL_NAME_MAX);
        fprintf(out, "<td>%d<td>%d<td>%s<td>%.1f%%<td>%s<td>", trace->copies, trace->gpus,
                phrase_of_time((double)trace->ticks / mix->rate).text,
                100 * sizing->evidence[i].peak_w / (trace->gpus * trace->gpu_rating_w),
                phrase_of_percent(lesser(sizing->evidence[i].least_risk, 1)).text);
        for (int copy = 0; copy < min_int(trace->copies, DELAYS_SHOWN); copy++)
            fprintf(out, " %d", delays_s[copy]);
        fputs(trace->copies > DELAYS_SHOWN ? " \u2026\n" : "\n", out);
    }
    fputs("</table></div>\n", out);
    page_rest(out, mix->trace_count - TRACES_SHOWN);
}

bool html_write_sizing(const char *path, const struct sizing *sizing,
                       const struct warnings *warnings, struct error *error)
{
    struct draft page;
    struct grid grid;

    if (!draft_open(&page, path, error))
        return false;
    FILE *out = page.file;
    page_open(out, "The power that a site needs");
    page_answer(out, say_worst_cases(sizing).text);
    fprintf(out,
            "<p class='warning'>This is composed from traces of single jobs, %s, and no site was "
            "measured. Oversubscribing on thin evidence trips breakers: see what a pilot must "
            "verify, below.</p>\n",
            sizing->mix.simulated ? "on simulated GPUs" : "each repeated");
    print_tiles(out, sizing);
    page_warnings(out, warnings);

    fputs("<h2>Peaks</h2>\n", out);
    grid_of_peaks(&grid, sizing);
    grid_print_html(out, &grid);

    fputs("<h2>Capacity, and what it saves</h2>\n", out);
    page_paragraph(out, say_capacity(sizing).text);
    print_capacities(out, sizing);
    page_paragraph(out, say_savings(sizing).text);
    if (sizing_is_supported(sizing)) {
        grid_of_savings(&grid, sizing);
        grid_print_html(out, &grid);
    }
    page_paragraph(out, say_site_energy(sizing).text);
    print_starts(out, sizing);

    fputs("<h2>What a pilot must verify</h2>\n<ol>\n", out);
    for (int i = 0; i < COUNT_OF(pilot_checks); i++)
        fprintf(out, "<li>%s</li>\n", pilot_checks[i]);
    fputs("</ol>\n<h2>Staggering</h2>\n", out);
    page_paragraph(out, say_staggering(sizing).text);
    fputs("<p>The line is the mean, and the band reaches the lowest and highest window.</p>\n",
          out);
    print_sketch(out, sizing, arrangement_names[ALIGNED], &sizing->aligned);
    print_sketch(out, sizing, arrangement_names[STAGGERED], &sizing->staggered);
    print_traces(out, sizing);
    return draft_commit(&page, error);
}
