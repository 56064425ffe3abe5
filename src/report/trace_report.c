#include "report/trace_report.h"

#include <ctype.h>

#include "base/text.h"
#include "report/cost_report.h"

enum { TERMINAL_RANKS = 16, PAGE_RANKS = 64, TERMINAL_KERNELS = 12, PAGE_KERNELS = 25 };

/* Idle time is often the largest class, so it has the palest colour. */
static const struct {
    const char *key, *name, *heading;
    enum colour colour;
} classes[TIME_CLASSES] = {
    [COMPUTE] = {"compute", "compute-bound", "Compute", COLOUR_BLUE},
    [MEMORY] = {"memory", "memory-bound", "Memory", COLOUR_ORANGE},
    [COMMUNICATION] = {"communication", "exposed communication", "Comm.", COLOUR_GREEN},
    [COPYING] = {"copies", "copies", "Copies", COLOUR_PURPLE},
    [IDLE] = {"idle", "idle", "Idle", COLOUR_PALE},
};

/* A summary has no figures for copies or idle time. */
static int known_classes(const struct breakdown *breakdown)
{
    return breakdown->summary ? COPYING : TIME_CLASSES;
}

/* A summary does not say which communication is exposed. */
static const char *class_name(const struct breakdown *breakdown, int class)
{
    return breakdown->summary && class == COMMUNICATION ? "communication" : classes[class].name;
}

static bool has_energy(const struct breakdown *breakdown)
{
    return breakdown->alignment.method != NO_POWER_LOG;
}

/* As a share of the time of all ranks together. */
static struct phrase phrase_of_part(const struct breakdown *breakdown, double time_s)
{
    return phrase_of_percent(time_s / consumption_total(breakdown->spent).time_s);
}

static void add_answer(struct document *document, const struct breakdown *breakdown)
{
    const struct consumption *spent = breakdown->spent;
    int gpus = breakdown->rank_count;

    document_answer(document,
                    "%d GPU%s ran %.0f kernel%s in %s%s: %s compute-bound, %s memory-bound", gpus,
                    plural(gpus), breakdown->kernels, plural(breakdown->kernels),
                    phrase_of_time(breakdown->summary ? breakdown->busy_s : breakdown->span_s).text,
                    breakdown->summary ? " of kernel time" : "",
                    phrase_of_part(breakdown, spent[COMPUTE].time_s).text,
                    phrase_of_part(breakdown, spent[MEMORY].time_s).text);

    struct phrase communication = phrase_of_part(breakdown, spent[COMMUNICATION].time_s);
    if (breakdown->summary)
        document_append(document, " and %s communication", communication.text);
    else
        document_append(document, ", %s exposed communication, %s copies and %s idle",
                        communication.text, phrase_of_part(breakdown, spent[COPYING].time_s).text,
                        phrase_of_part(breakdown, spent[IDLE].time_s).text);
    document_append(document, " (measured%s).",
                    isnan(breakdown->low_mhz) ? ", with kernels classed by name" : "");
}

static void append_waiting(struct document *document, const struct breakdown *breakdown)
{
    const struct rank_account *straggler = breakdown->straggler;

    if (straggler) {
        double each_s = straggler->caused_s / (breakdown->rank_count - 1);
        document_append(
            document, " The others wait for %s: %s each on average, or %s of the time.",
            straggler->name, phrase_of_time(each_s).text,
            phrase_of_percent(each_s / consumption_total(straggler->spent).time_s).text);
    } else if (!isnan(breakdown->ranks->waited_s) && breakdown->spent[COMMUNICATION].time_s > 0) {
        document_append(document, " No one rank keeps the others waiting.");
    }
}

static void append_energy(struct document *document, const struct trace_result *result)
{
    struct metered metered = result->breakdown->metered;

    document_append(document, " That took %s, at %s a GPU", phrase_of_energy(metered.energy_j).text,
                    phrase_of(metered.energy_j / metered.covered_s, "W").text);
    if (metered.limit_known_s > 0)
        document_append(document, ", power-limited for %s of the time",
                        phrase_of_percent(metered.limited_s / metered.limit_known_s).text);
    document_append(document, " (%s).", basis_name(result->breakdown->alignment.simulated));
    if (!isnan(result->tariff.price)) {
        document_append(document, " It cost ");
        append_cost(document, result->tariff, metered.energy_j);
        document_append(document, ".");
    }
    if (!isnan(result->tariff.carbon_g)) {
        document_append(document, " It emitted ");
        append_emissions(document, result->tariff, metered.energy_j);
        document_append(document, ".");
    }
}

static void add_figures(struct document *document, const struct breakdown *breakdown)
{
    for (int i = 0; i < known_classes(breakdown); i++) {
        double time_s = breakdown->spent[i].time_s;
        struct phrase name = phrase_format("%s", class_name(breakdown, i));
        struct phrase basis =
            phrase_format("%s measured%s", phrase_of_time(time_s).text,
                          i < COMMUNICATION && isnan(breakdown->low_mhz) ? ", class guessed" : "");

        *name.text = (char)toupper(*name.text);
        if (i != COPYING)
            document_figure(document, name.text, phrase_of_part(breakdown, time_s), basis.text);
    }
}

static void add_time_cells(struct document *document, const struct breakdown *breakdown,
                           struct consumption consumption)
{
    document_value(document, "Time", phrase_of_time(consumption.time_s));
    document_value(document, "Share", phrase_of_part(breakdown, consumption.time_s));
    if (has_energy(breakdown))
        document_value(document, "Energy", phrase_of(consumption.energy_j, "J"));
}

/* A page has these as figures and charts. */
static void add_classes(struct document *document, const struct breakdown *breakdown)
{
    document_table(document, 0)->only = TERMINAL;
    for (int i = 0; i < known_classes(breakdown); i++) {
        document_row(document);
        document_name(document, "Class", class_name(breakdown, i));
        add_time_cells(document, breakdown, breakdown->spent[i]);
    }
}

/* Of up to `most` ranks to show, the one in this row: the first ones, and always the straggler. */
static const struct rank_account *rank_in_row(const struct breakdown *breakdown, int row, int most)
{
    const struct rank_account *straggler = breakdown->straggler;

    return straggler && row == most - 1 && straggler - breakdown->ranks > row
               ? straggler
               : &breakdown->ranks[row];
}

static void add_rank_chart(struct document *document, const struct breakdown *breakdown, int count)
{
    struct time_unit unit = time_unit_for(consumption_total(breakdown->ranks->spent).time_s);
    struct chart *chart =
        document_chart(document, .label = "Each rank's time by class", .x.title = unit.title);
    double ends[PAGE_RANKS] = {0};

    for (int row = 0; row < count; row++)
        chart_add_row(chart, rank_in_row(breakdown, row, count)->name);
    for (int i = 0; i < known_classes(breakdown); i++) {
        chart_add_series(chart, SERIES_BARS, classes[i].colour, class_name(breakdown, i));
        for (int row = 0; row < count; row++) {
            double time = rank_in_row(breakdown, row, count)->spent[i].time_s / unit.seconds;
            struct phrase tip = phrase_format("%s: %.4g", class_name(breakdown, i), time);

            chart_add_point(
                chart, (struct chart_point){
                           .y = row, .low = ends[row], .high = ends[row] + time, .tip = tip.text});
            ends[row] += time;
        }
    }
}

static void add_rank(struct document *document, const struct breakdown *breakdown,
                     const struct rank_account *rank)
{
    document_name(document, "Rank", rank->name);
    for (int i = 0; i < known_classes(breakdown); i++)
        document_value(document, classes[i].heading, phrase_of_time(rank->spent[i].time_s))->only =
            TERMINAL;
    document_cell(document, "Kernels", "%.0f", rank->kernels)->only = PAGE;
    document_value(document, "Waited for others", phrase_of_time(rank->waited_s));
    document_value(document, "Kept others waiting", phrase_of_time(rank->caused_s))->only = PAGE;
    if (!has_energy(breakdown))
        return;
    document_name(document, "GPU in the log", rank->track_name ? rank->track_name : "")->only =
        PAGE;
    document_value(document, "Energy", phrase_of(metered_energy_j(rank->metered), "J"));
    document_value(document, "Power-limited", phrase_of_time(metered_limited_s(rank->metered)))
        ->only = PAGE;
}

static void add_ranks(struct document *document, const struct breakdown *breakdown)
{
    int all = breakdown->rank_count, count = min_int(all, PAGE_RANKS);

    document_section(document, "Time by rank");
    document_caption(document, "Measured.");
    if (!breakdown->summary)
        document_append(document,
                        " Communication is exposed while no other kernel runs beside it.");
    if (all > 1)
        document_append(
            document,
            " The rank with the least time in a group's communication is the last to join it, and "
            "the others' extra time is their wait.");
    if (count < all)
        document_append(document, " These are %d of the %d ranks.", count, all);
    add_rank_chart(document, breakdown, count);
    document_table(document, all);
    for (int i = 0; all > 1 && i < count; i++) {
        const struct rank_account *rank = rank_in_row(breakdown, i, count);
        struct block *row = document_row(document);

        row->highlighted = rank == breakdown->straggler;
        row->only = i < TERMINAL_RANKS || row->highlighted ? EVERYWHERE : PAGE;
        add_rank(document, breakdown, rank);
    }
}

/* The middle of a slice, as a time on a chart. */
static double slice_time(const struct breakdown *breakdown, int slice)
{
    return (slice + 0.5) * breakdown->span_s / SLICES / time_unit_for(breakdown->span_s).seconds;
}

static void add_timeline(struct document *document, const struct breakdown *breakdown)
{
    double full_s = breakdown->rank_count * breakdown->span_s / SLICES, tops[SLICES] = {0};

    document_section(document, "Over time");
    document_caption(document, "Measured: what the GPUs did in each %s since the first kernel.%s",
                     phrase_of_time(breakdown->span_s / SLICES).text,
                     breakdown->rank_count > 1 ? " Each trace counts from its own start." : "");

    struct chart *chart = document_chart(document, .label = "The share of each class over time",
                                         .x.title = time_unit_for(breakdown->span_s).title,
                                         .y = {.title = "Share of GPU time (%)", .reaches = 100});
    for (int class = 0; class < TIME_CLASSES; class++) {
        chart_add_series(chart, SERIES_COLUMNS, classes[class].colour, classes[class].name);
        for (int i = 0; i < SLICES; i++) {
            double below = tops[i];

            tops[i] += 100 * breakdown->slices[i].time_s[class] / full_s;
            chart_add_point(chart, (struct chart_point){slice_time(breakdown, i), .low = below,
                                                        .high = tops[i]});
        }
    }
}

static void add_alignment(struct document *document, const struct breakdown *breakdown)
{
    const struct alignment *alignment = &breakdown->alignment;

    document_paragraph(document, "The traces are laid over the power log ");
    if (alignment->method == BY_OPTION)
        document_append(document, "as --first-kernel says");
    else if (alignment->method == BY_STARTS)
        document_append(document, "by assuming that both began together");
    else if (alignment->method == BY_DATES && alignment->shift_s == 0)
        document_append(document, "by their dates");
    else
        document_append(document, "by their dates, with the log %sin UTC%+g",
                        alignment->method == BY_DATES ? "" : "taken to be ",
                        alignment->shift_s / 3600);
    document_append(
        document,
        ": the first kernel falls %s %s the first reading. A reading holds for %s, and its "
        "energy is shared by time among all that ran meanwhile, so classes and kernels "
        "differ less in power here than they really do.",
        phrase_of_time(fabs(alignment->first_kernel_s)).text,
        alignment->first_kernel_s < 0 ? "before" : "after",
        phrase_of_time(breakdown->metered.covered_s / breakdown->metered.readings).text);
}

static void add_energy(struct document *document, const struct breakdown *breakdown)
{
    document_section(document, "Power and energy, %s", basis_name(breakdown->alignment.simulated));
    add_alignment(document, breakdown);

    struct chart *chart = document_chart(document, .label = "Power over time",
                                         .x.title = time_unit_for(breakdown->span_s).title,
                                         .y.title = "Mean power of a GPU (W)");
    for (int i = 0; i < SLICES; i++) {
        struct metered metered = breakdown->slices[i].metered;

        chart_add_xy(chart, slice_time(breakdown, i),
                     metered_energy_j(metered) / metered.covered_s);
    }
    if (breakdown->alignment.total_only)
        return;
    chart = document_chart(document, .label = "Energy by class", .x.title = "Energy (J)");
    for (int i = 0; i < TIME_CLASSES; i++) {
        chart_add_series(chart, SERIES_BARS, classes[i].colour, NULL);
        chart_add_bar(chart, classes[i].name, breakdown->spent[i].energy_j);
    }
}

static void add_kernel(struct document *document, const struct breakdown *breakdown,
                       const struct kernel_account *kernel)
{
    double most_s = breakdown->by_kernel->own.time_s;
    struct block *name = document_name(document, "Kernel", phrase_of_kernel(kernel->name).text);

    name->tip = kernel->name;
    name->colour = classes[kernel->class].colour;
    name->bar = most_s > 0 ? kernel->own.time_s / most_s : 0;
    document_cell(document, isnan(breakdown->low_mhz) ? "Class" : "Class (scaling)", "%s",
                  classes[kernel->class].key);
    if (!isnan(kernel->sensitivity))
        document_append(document, " (%.0f%%)", 100 * clamp(kernel->sensitivity, 0, 1));
    document_cell(document, "Calls", "%.0f", kernel->total.calls);
    add_time_cells(document, breakdown, kernel->own);
}

static void add_classing(struct document *document, const struct breakdown *breakdown)
{
    if (isnan(breakdown->low_mhz)) {
        document_paragraph(document,
                           "Whether a kernel is compute-bound or memory-bound is a guess from "
                           "its name. To measure it, give traces at two clocks and --clocks.");
        return;
    }
    document_paragraph(
        document,
        "Times are at %.0f MHz. A kernel is compute-bound if half or more of its time "
        "scales with the clock, as measured against %.0f MHz.",
        breakdown->high_mhz, breakdown->low_mhz);
    if (breakdown->guessed_s > 0)
        document_append(
            document,
            " Kernels with %s of the time ran at one clock only, so their class is a guess "
            "from the name.",
            phrase_of_part(breakdown, breakdown->guessed_s).text);
}

static void add_kernels(struct document *document, const struct breakdown *breakdown)
{
    document_section(document, "Time by kernel");
    document_caption(document, "Measured.%s",
                     breakdown->summary ? "" : " Where kernels overlap, the time counts once.");
    document_table(document, breakdown->kernel_count);
    for (int i = 0; i < min_int(breakdown->kernel_count, PAGE_KERNELS); i++) {
        document_row(document)->only = i < TERMINAL_KERNELS ? EVERYWHERE : PAGE;
        add_kernel(document, breakdown, &breakdown->by_kernel[i]);
    }
    add_classing(document, breakdown);
}

void describe_traces(struct document *document, const struct trace_result *result)
{
    const struct breakdown *breakdown = result->breakdown;

    document->title = "Where the GPUs' time goes";
    add_answer(document, breakdown);
    append_waiting(document, breakdown);
    if (has_energy(breakdown))
        append_energy(document, result);
    add_figures(document, breakdown);
    add_classes(document, breakdown);
    add_ranks(document, breakdown);
    if (breakdown->span_s > 0)
        add_timeline(document, breakdown);
    if (has_energy(breakdown))
        add_energy(document, breakdown);
    add_kernels(document, breakdown);
    document->placement = FOLDED;
    document_section(document, "Files");
    document_code(document, result->files);
}

static json_t *json_of_split(const struct breakdown *breakdown, const struct consumption *spent,
                             struct metered metered)
{
    json_t *split = json_object();

    for (int i = 0; i < TIME_CLASSES; i++) {
        double time_s = i < known_classes(breakdown) ? spent[i].time_s : NAN;
        double energy_j = metered.covered_s > 0 ? spent[i].energy_j : NAN;
        json_t *consumption = json_pack("{so so}", "time_s", number_or_null(time_s), "energy_j",
                                        number_or_null(energy_j));

        split = json_put(split, classes[i].key, consumption);
    }
    return split;
}

static json_t *json_of_rank(const struct breakdown *breakdown, const struct rank_account *rank)
{
    const struct trace *trace = rank->trace;
    char file[MESSAGE_SIZE];

    TEXT_COPY(file, trace->path);
    text_make_printable(file);
    return json_pack("{ss so ss ss sI so so so ss? so so}",                             //
                     "name", rank->name,                                                //
                     "rank", trace->rank < 0 ? json_null() : json_integer(trace->rank), //
                     "file", file,                                                      //
                     "gpu", trace->gpus.items[rank->gpu],                               //
                     "kernels", (json_int_t)rank->kernels,                              //
                     "split", json_of_split(breakdown, rank->spent, rank->metered),     //
                     "waited_s", number_or_null(rank->waited_s),                        //
                     "caused_wait_s", number_or_null(rank->caused_s),                   //
                     "log_gpu", rank->track_name,                                       //
                     "energy_j", number_or_null(metered_energy_j(rank->metered)),       //
                     "power_limited_s", number_or_null(metered_limited_s(rank->metered)));
}

static json_t *json_of_kernel(const struct breakdown *breakdown,
                              const struct kernel_account *kernel)
{
    return json_pack("{ss ss ss so sI sf sf so}",                                  //
                     "kernel", kernel->name,                                       //
                     "class", classes[kernel->class].key,                          //
                     "class_from", isnan(kernel->sensitivity) ? "name" : "clocks", //
                     "core_sensitivity", number_or_null(kernel->sensitivity),      //
                     "launches", (json_int_t)kernel->total.calls,                  //
                     "total_s", kernel->total.time_s,                              //
                     "time_s", kernel->own.time_s,                                 //
                     "energy_j",
                     number_or_null(has_energy(breakdown) ? kernel->own.energy_j : NAN));
}

static json_t *json_of_power(const struct trace_result *result)
{
    static const char *const methods[] = {[BY_OPTION] = "option",
                                          [BY_DATES] = "dates",
                                          [BY_GUESSED_ZONE] = "guessed_zone",
                                          [BY_STARTS] = "starts"};
    const struct breakdown *breakdown = result->breakdown;
    struct metered metered = breakdown->metered;

    if (!has_energy(breakdown))
        return json_null();

    json_t *power = json_pack("{ss ss sf sf sf so}",                                 //
                              "basis", basis_name(breakdown->alignment.simulated),   //
                              "aligned_by", methods[breakdown->alignment.method],    //
                              "first_kernel_s", breakdown->alignment.first_kernel_s, //
                              "covered_s", metered.covered_s,                        //
                              "energy_j", metered.energy_j,                          //
                              "power_limited_s", number_or_null(metered_limited_s(metered)));
    json_object_update_new(power, json_of_tariff(result->tariff, metered.energy_j));
    return power;
}

json_t *json_of_traces(const struct trace_result *result)
{
    const struct breakdown *breakdown = result->breakdown;
    const struct rank_account *straggler = breakdown->straggler;
    json_t *ranks = json_array(), *kernels = json_array();

    for (int i = 0; ranks && i < breakdown->rank_count; i++)
        ranks = json_append(ranks, json_of_rank(breakdown, &breakdown->ranks[i]));
    for (int i = 0; kernels && i < breakdown->kernel_count; i++)
        kernels = json_append(kernels, json_of_kernel(breakdown, &breakdown->by_kernel[i]));
    return json_result("measured", "sI sf so so ss so ss? so so so",                            //
                       "kernels", (json_int_t)breakdown->kernels,                               //
                       "busy_s", breakdown->busy_s,                                             //
                       "span_s", number_or_null(breakdown->summary ? NAN : breakdown->span_s),  //
                       "split", json_of_split(breakdown, breakdown->spent, breakdown->metered), //
                       "class_from", isnan(breakdown->low_mhz) ? "name" : "clocks",             //
                       "core_mhz", number_or_null(breakdown->high_mhz),                         //
                       "straggler", straggler ? straggler->name : NULL,                         //
                       "power", json_of_power(result),                                          //
                       "by_rank", ranks,                                                        //
                       "by_kernel", kernels);
}
