#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "report/page.h"
#include "report/plot.h"
#include "report/trace_words.h"

enum { RANKS_SHOWN = 64, KERNELS_SHOWN = 25, KERNEL_WIDTH = 120, KERNEL_TITLE_MAX = 1000 };

/* A class takes the ink of its number. Idle time is often the largest, and should be the palest. */
static const char style[] = "<style>.s3{color:#b07cd8}.s4{color:#98a1ad66}"
                            ".share{height:5px;border-radius:3px;background:currentColor}"
                            ".figures td+td,.figures th{white-space:nowrap}"
                            ".figures .name{font-size:13px}</style>\n";

static void print_tiles(FILE *out, const struct breakdown *breakdown)
{
    static const char *const names[] = {"Compute-bound", "Memory-bound",
                                        "Exposed communication", [IDLE] = "Idle"};
    const char *classed = isnan(breakdown->low_mhz) ? ", class guessed" : "";
    char basis[MESSAGE_SIZE];

    fputs("<div class='tiles'>\n", out);
    for (int i = 0; i < known_classes(breakdown); i++) {
        double time_s = breakdown->spent[i].time_s;
        if (i == COPYING)
            continue;
        text_format(basis, sizeof basis, "%s measured%s", phrase_of_time(time_s).text,
                    i < COMMUNICATION ? classed : "");
        page_tile(out, breakdown->summary && i == COMMUNICATION ? "Communication" : names[i],
                  phrase_of_part(breakdown, time_s).text, basis);
    }
    fputs("</div>\n", out);
}

static void print_cell(FILE *out, struct phrase phrase)
{
    fprintf(out, "<td>%s</td>", phrase.text);
}

static void print_rank_table(FILE *out, const struct breakdown *breakdown,
                             const struct rank_account **ranks, int count)
{
    fputs("<table>\n<tr><th>Rank</th><th>Kernels</th><th>Waited for others</th>"
          "<th>Kept others waiting</th>",
          out);
    fputs(has_energy(breakdown) ? "<th>GPU in the log</th><th>Energy</th><th>Power-limited</th>"
                                : "",
          out);
    for (int i = 0; i < count; i++) {
        const struct rank_account *rank = ranks[i];

        fprintf(out, "</tr>\n<tr%s><th>", rank == breakdown->straggler ? " class='chosen'" : "");
        page_text(out, rank->name);
        fprintf(out, "</th><td>%.0f</td>", rank->kernels);
        print_cell(out, phrase_of_time(rank->waited_s));
        print_cell(out, phrase_of_time(rank->caused_s));
        if (has_energy(breakdown)) {
            fputs("<td>", out);
            page_name(out, rank->track_name, 16);
            fputs("</td>", out);
            print_cell(out, phrase_of(metered_energy_j(rank->metered), "J"));
            print_cell(out, phrase_of_time(metered_limited_s(rank->metered)));
        }
    }
    fputs("</tr>\n</table>\n", out);
}

static void print_ranks(FILE *out, const struct breakdown *breakdown)
{
    const struct rank_account *ranks[RANKS_SHOWN];
    const char *names[RANKS_SHOWN], *parts[TIME_CLASSES];
    double values[RANKS_SHOWN * TIME_CLASSES];
    int count = choose_ranks(breakdown, RANKS_SHOWN, ranks), classes = known_classes(breakdown);
    struct time_unit unit = time_unit_for(outlay_total(breakdown->ranks->spent).time_s);

    memcpy(parts, time_class_names, sizeof parts);
    if (breakdown->summary)
        parts[COMMUNICATION] = "communication";
    for (int row = 0; row < count; row++) {
        names[row] = ranks[row]->name;
        for (int i = 0; i < classes; i++)
            values[row * classes + i] = ranks[row]->spent[i].time_s / unit.seconds;
    }

    fputs("<h2>Time by rank</h2>\n<p>Measured. ", out);
    if (!breakdown->summary)
        fputs("Communication is exposed while no other kernel runs beside it. ", out);
    if (breakdown->rank_count > 1)
        fputs("The rank with the least time in a group's communication is the last to join it, and "
              "the others' extra time is their wait. ",
              out);
    if (count < breakdown->rank_count)
        fprintf(out, "These are %d of the %d ranks.", count, breakdown->rank_count);
    fputs("</p>\n", out);
    plot_bars(out, (struct bars){"Each rank's time by class", unit.title, count, classes, names,
                                 parts, values});
    if (breakdown->rank_count > 1)
        print_rank_table(out, breakdown, ranks, count);
}

/* Each class is one path, which fills from the top of the classes before it. */
static void draw_layer(FILE *out, const struct axis *x, const struct axis *y,
                       const struct breakdown *breakdown, int class)
{
    double width = (x->to - x->from) / SLICES,
           full_s = breakdown->rank_count * breakdown->span_s / SLICES;

    fprintf(out, "<path class='bar s%d' shape-rendering='crispEdges' d='", class);
    for (int i = 0; i < SLICES; i++) {
        const double *time_s = breakdown->slices[i].time_s;
        double below_s = 0;

        for (int other = 0; other < class; other++)
            below_s += time_s[other];
        if (time_s[class] > 0)
            fprintf(out, "M%.2f %.1fV%.1fh%.2fV%.1fz", x->from + i * width,
                    axis_place(y, 100 * below_s / full_s),
                    axis_place(y, 100 * (below_s + time_s[class]) / full_s), width + 0.01,
                    axis_place(y, 100 * below_s / full_s));
    }
    fputs("'/>\n", out);
}

static void print_timeline(FILE *out, const struct breakdown *breakdown)
{
    enum { BOTTOM = 220 };
    struct time_unit unit = time_unit_for(breakdown->span_s);
    struct axis x = {0,    breakdown->span_s / unit.seconds, CHART_LEFT, CHART_RIGHT, unit.title,
                     false};
    struct axis y = {0, 100, BOTTOM, CHART_TOP, "Share of GPU time (%)", false};

    fprintf(out,
            "<h2>Over time</h2>\n<p>Measured: what the GPUs did in each %s since the first "
            "kernel.%s</p>\n",
            phrase_of_time(breakdown->span_s / SLICES).text,
            breakdown->rank_count > 1 ? " Each trace counts from its own start." : "");
    chart_legend(out, time_class_names, TIME_CLASSES);
    chart_open(out, "The share of each class over time", &x, BOTTOM);
    chart_y_axis(out, &y);
    for (int class = 0; class < TIME_CLASSES; class++)
        draw_layer(out, &x, &y, breakdown, class);
    fputs("</svg>\n", out);
}

static void print_energy(FILE *out, const struct breakdown *breakdown)
{
    struct time_unit unit = time_unit_for(breakdown->span_s);
    double times[SLICES], power_w[SLICES], energy_j[TIME_CLASSES * TIME_CLASSES] = {0};

    for (int i = 0; i < SLICES; i++) {
        struct metered metered = breakdown->slices[i].metered;
        times[i] = (i + 0.5) * breakdown->span_s / SLICES / unit.seconds;
        power_w[i] = metered_energy_j(metered) / metered.covered_s;
    }
    for (int i = 0; i < TIME_CLASSES; i++) /* each bar has one part, in its class's ink */
        energy_j[i * TIME_CLASSES + i] = breakdown->spent[i].energy_j;

    fprintf(out, "<h2>Power and energy, %s</h2>\n<p>", energy_basis(breakdown));
    page_text(out, say_alignment(breakdown).text);
    fputs("</p>\n", out);
    plot_line(out,
              (struct plot){.label = "Power over time",
                            .x_title = unit.title,
                            .y_title = "Mean power of a GPU (W)"},
              &(struct plot_line){.count = SLICES, .x = times, .y = power_w});
    plot_bars(out, (struct bars){"Energy by class", "Energy (J)", TIME_CLASSES, TIME_CLASSES,
                                 time_class_names, NULL, energy_j});
}

static void print_kernel(FILE *out, const struct breakdown *breakdown,
                         const struct kernel_account *kernel)
{
    double most_s = breakdown->by_kernel->own.time_s;

    fputs("<tr><td class='name' title='", out);
    page_name(out, kernel->name, KERNEL_TITLE_MAX);
    fputs("'>", out);
    page_name(out, phrase_of_kernel(kernel->name).text, KERNEL_WIDTH);
    fprintf(out, "<div class='share s%d' style='width:%.1f%%'></div></td>", kernel->class,
            most_s > 0 ? 100 * kernel->own.time_s / most_s : 0);
    print_cell(out, phrase_of_class(kernel));
    fprintf(out, "<td>%.0f</td>", kernel->total.calls);
    print_cell(out, phrase_of_time(kernel->own.time_s));
    print_cell(out, phrase_of_part(breakdown, kernel->own.time_s));
    if (has_energy(breakdown))
        print_cell(out, phrase_of(kernel->own.energy_j, "J"));
    fputs("</tr>\n", out);
}

static void print_kernels(FILE *out, const struct breakdown *breakdown)
{
    int count = min_int(breakdown->kernel_count, KERNELS_SHOWN);

    fputs("<h2>Time by kernel</h2>\n<p>Measured", out);
    if (count < breakdown->kernel_count)
        fprintf(out, ": the first %d of %d", count, breakdown->kernel_count);
    fputs(breakdown->summary ? ". " : ". Where kernels overlap, the time counts once. ", out);
    page_text(out, say_classes(breakdown).text);
    fprintf(out,
            "</p>\n<table class='figures'>\n<tr><th>Kernel</th><th>Class%s</th><th>Calls</th>"
            "<th>Time</th><th>Share</th>%s</tr>\n",
            isnan(breakdown->low_mhz) ? "" : " (scaling)",
            has_energy(breakdown) ? "<th>Energy</th>" : "");
    for (int i = 0; i < count; i++)
        print_kernel(out, breakdown, &breakdown->by_kernel[i]);
    fputs("</table>\n", out);
}

bool html_write_traces(const char *path, const struct trace_result *result,
                       const struct warnings *warnings, struct error *error)
{
    const struct breakdown *breakdown = result->breakdown;
    struct draft draft;

    if (!draft_open(&draft, path, error))
        return false;
    page_open(draft.file, "Where the GPUs' time goes");
    fputs(style, draft.file);
    page_answer(draft.file, say_breakdown(result).text);
    print_tiles(draft.file, breakdown);
    page_warnings(draft.file, warnings);
    print_ranks(draft.file, breakdown);
    if (breakdown->span_s > 0)
        print_timeline(draft.file, breakdown);
    if (has_energy(breakdown))
        print_energy(draft.file, breakdown);
    print_kernels(draft.file, breakdown);
    fputs("<h2>Files</h2>\n", draft.file);
    page_words(draft.file, result->files);
    return draft_commit(&draft, error);
}
