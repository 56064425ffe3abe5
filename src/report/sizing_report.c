#include "report/sizing_report.h"

#include "report/cost_report.h"

#define YEAR_S (365.25 * DAY_S)

enum { TERMINAL_TRACES = 20, PAGE_TRACES = 100, DELAYS_SHOWN = 16 };

static const char *const arrangement_names[ARRANGEMENTS] = {
    [SYNCHRONOUS] = "One synchronous job",   [ALIGNED] = "Aligned",
    [AT_RANDOM] = "Started at random",       [STAGGERED] = "Staggered",
    [CONTROLLED] = "Staggered with control",
};

static const char *const counted_names[WAYS_OF_COUNTING] = {
    [AT_PEAK] = "peak", [AT_HIGHEST_READING] = "highest reading", [AT_RATING] = "rating"};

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

static const char *sizing_basis(const struct sizing *sizing)
{
    return sizing->mix.simulated ? "simulated" : "predicted";
}

static struct phrase with_share(const struct sizing *sizing, double power_w)
{
    return phrase_format("%s (%.1f%%)", phrase_of(power_w, "W").text,
                         100 * power_w / sizing->nameplate_w);
}

/* The currency is that of the user's own figures, and is never named. */
static struct phrase money(double amount)
{
    static const char *const suffixes[] = {"", " thousand", " million"};
    int thousands = fabs(amount) >= 1e6 ? 2 : fabs(amount) >= 1e4;

    return phrase_format("%s%s", phrase_of_number(amount / pow(1000, thousands)).text,
                         suffixes[thousands]);
}

static struct phrase gpu_count(double gpus)
{
    return phrase_format("%s GPU%s", phrase_of_count(gpus).text, plural(gpus));
}

static void add_answer(struct document *document, const struct sizing *sizing)
{
    const struct answer *answer = &sizing->answer;
    const struct fit *fit = sizing_fit(sizing);
    const struct job_trace *smallest = &sizing->mix.traces[fit->smallest];

    document_answer(document, "%s of this mix fit%s in %s", gpu_count(fit->gpus).text,
                    fit->gpus == 1 ? "s" : "", phrase_of(answer->budget_w, "W").text);
    if (isnan(sizing->terms.budget_w))
        document_append(document, " (the rating of the %s listed; --budget sets another supply)",
                        gpu_count(sizing->gpus).text);
    if (fit->jobs == 0)
        document_append(document, ". The smallest job, %.200s, needs %s for its %s.",
                        smallest->name, phrase_of(answer->job_w[fit->smallest], "W").text,
                        gpu_count(smallest->gpus).text);
    else
        document_append(document, ", as %s whole job%s needing %s. By rating alone, %s would.",
                        phrase_of_count(fit->jobs).text, plural(fit->jobs),
                        phrase_of(fit->power_w, "W").text,
                        phrase_of_count(answer->by_rating.gpus).text);
}

static void add_grounds(struct document *document, const struct sizing *sizing)
{
    const struct answer *answer = &sizing->answer;
    int brief = answer->traces_at[AT_HIGHEST_READING], idle = answer->traces_at[AT_RATING];
    struct phrase window = phrase_of_time(sizing->terms.windows_s[0]);

    if (sizing_is_supported(sizing)) {
        document_paragraph(
            document,
            "This rests on jobs that start independently, and a risk of %g%% that any one window "
            "of %s is above the supply. The traces are long enough for that. If all jobs may peak "
            "at once, as after an outage, plan for %s.",
            100 * sizing->terms.risk, window.text, gpu_count(answer->by_peaks.gpus).text);
        return;
    }
    document_paragraph(document,
                       "This rests on all jobs peaking at once, each as high as its trace shows "
                       "over %s. The traces are too short to rule out a higher peak, so check "
                       "that they include each job's busiest phase.",
                       window.text);
    if (brief)
        document_append(document,
                        " With three windows or fewer, %d trace%s counted at the highest reading.",
                        brief, brief == 1 ? " is" : "s are");
    if (idle)
        document_append(document,
                        " Too brief or too idle to show any work, %d trace%s counted at the "
                        "rating.",
                        idle, idle == 1 ? " is" : "s are");
}

/* What would fit if long enough traces were like these. Those that show no work cannot say. */
static double gpus_after_pilot(const struct answer *answer)
{
    return answer->traces_at[AT_RATING] ? NAN : answer->by_risk.gpus;
}

static void add_pilot(struct document *document, const struct sizing *sizing)
{
    const struct answer *answer = &sizing->answer;
    double gpus = gpus_after_pilot(answer), more = gpus - answer->by_peaks.gpus;

    document_paragraph(document,
                       "A pilot that records each job for %s would support a risk of %g%%.",
                       phrase_of_pilot(answer->pilot_s).text, 100 * sizing->terms.risk);
    if (isnan(gpus))
        document_append(document, " What it would add is unknown until every trace shows work.");
    else if (more > 0)
        document_append(document, " If it showed nothing new, it would add %s, for %s in all.",
                        gpu_count(more).text, phrase_of_count(gpus).text);
    else
        document_append(document, " It would check this count, but is not expected to raise it.");
    if (answer->pilot_s > TRACE_MAX_S)
        document_append(document,
                        " A trace may have only %d days, so choose a higher --risk or a shorter "
                        "--window.",
                        TRACE_MAX_S / DAY_S);
}

static void add_jobs(struct document *document, const struct sizing *sizing)
{
    const struct answer *answer = &sizing->answer;

    document_section(document, "The jobs that fit");
    document_table(document, sizing->mix.trace_count);
    for (int i = 0; i < min_int(sizing->mix.trace_count, PAGE_TRACES); i++) {
        const struct job_trace *trace = &sizing->mix.traces[i];

        document_row(document)->only = i < TERMINAL_TRACES ? EVERYWHERE : PAGE;
        document_name(document, "Trace", trace->name);
        document_value(document, "Copies that fit", phrase_of_count(sizing_fit(sizing)->copies[i]));
        document_cell(document, "GPUs each", "%d", trace->gpus);
        document_words(document, "One alone needs", "%s (%s)",
                       phrase_of(answer->job_w[i], "W").text, counted_names[answer->counted_at[i]]);
        document_value(document, "Recorded", phrase_of_time(job_trace_length_s(trace)));
        document_value(document, "Needed for the risk",
                       phrase_of_pilot(sizing_needed_s(sizing, i)));
    }
}

static void add_worst_cases(struct document *document, const struct sizing *sizing)
{
    double synchronous_w = sizing->scenarios[SYNCHRONOUS].capacity_w;

    document_paragraph(
        document,
        "The %.0f GPUs listed are rated %s. Over %s, their jobs peak at %s when aligned, and "
        "one synchronous job filling the site would draw %s.",
        sizing->gpus, phrase_of(sizing->nameplate_w, "W").text,
        phrase_of_time(sizing->terms.windows_s[0]).text,
        with_share(sizing, sizing->scenarios[ALIGNED].capacity_w).text,
        with_share(sizing, synchronous_w).text);
    if (synchronous_w < BUSY_SHARE * sizing->nameplate_w)
        document_append(document, " A busier job than any traced can draw %s.",
                        with_share(sizing, BUSY_SHARE * sizing->nameplate_w).text);
}

static void add_figures(struct document *document, const struct sizing *sizing)
{
    static const char *const names[ARRANGEMENTS] = {[SYNCHRONOUS] = "Synchronous peak",
                                                    [ALIGNED] = "Aligned peak",
                                                    [AT_RANDOM] = "Needed at the risk",
                                                    [STAGGERED] = "Staggered peak"};

    document_figure(document, "GPUs that fit", phrase_of_count(sizing_fit(sizing)->gpus),
                    sizing_basis(sizing));
    document_figure(document, "Rating", phrase_of(sizing->nameplate_w, "W"), "as given");
    for (enum arrangement each = 0; each < ARRANGEMENTS; each++)
        if (names[each])
            document_figure(document, names[each],
                            phrase_of(sizing->scenarios[each].capacity_w, "W"),
                            sizing_basis(sizing));
}

static void add_peaks(struct document *document, const struct sizing *sizing)
{
    document_section(document, "Peaks");
    add_worst_cases(document, sizing);
    for (enum arrangement each = 0; each < ARRANGEMENTS; each++) {
        document_row(document);
        document_words(document, "Peak (share of rating)", "%s%s", arrangement_names[each],
                       each == AT_RANDOM ? ", median" : "");
        for (int w = 0; w < sizing->terms.window_count; w++)
            document_value(
                document,
                phrase_format("Over %s", phrase_of_time(sizing->terms.windows_s[w]).text).text,
                with_share(sizing, sizing->scenarios[each].peaks_w[w]));
    }
}

static void add_capacity(struct document *document, const struct sizing *sizing)
{
    document_paragraph(
        document,
        "Started at random, they need %s for a risk of %g%% that any one window is above "
        "it (%s a day)%s. The peaks of %d such starts, each over %s, ran from %s to %s. With every "
        "job at its own peak at once they would draw %s.",
        with_share(sizing, sizing->scenarios[AT_RANDOM].capacity_w).text, 100 * sizing->terms.risk,
        phrase_of_time(sizing->terms.risk * DAY_S).text,
        sizing_is_supported(sizing) ? "" : ", if they do nothing that their traces miss",
        sizing->starts, phrase_of_time(sizing->terms.horizon_s).text,
        phrase_of(sizing_random_peak_w(sizing, 0), "W").text,
        phrase_of(sizing_random_peak_w(sizing, 1), "W").text,
        with_share(sizing, sizing->coincident_w).text);

    struct chart *chart =
        document_chart(document, .label = "Capacity needed", .x.title = "Capacity (kW)");
    chart_add_bar(chart, "Rating", sizing->nameplate_w / 1e3);
    for (enum arrangement each = 0; each < ARRANGEMENTS; each++)
        chart_add_bar(chart, arrangement_names[each], sizing->scenarios[each].capacity_w / 1e3);
}

static void add_savings(struct document *document, const struct sizing *sizing)
{
    const struct scenario *random = &sizing->scenarios[AT_RANDOM];
    bool budgeted = !isnan(sizing->terms.budget_w);

    document_paragraph(document,
                       "At %s a MW, building for that rather than the rating avoids %s of capital.",
                       money(sizing->terms.capital_per_mw).text, money(random->capital).text);
    for (enum arrangement each = 0; each < ARRANGEMENTS; each++) {
        const struct scenario *scenario = &sizing->scenarios[each];

        document_row(document);
        document_words(document, "Building for", "%s%s", arrangement_names[each],
                       each == AT_RANDOM ? ", at the risk" : "");
        document_value(document, "Capacity", phrase_of(scenario->capacity_w, "W"));
        document_value(document, "Capital avoided", money(scenario->capital));
        if (budgeted)
            document_cell(document, "GPUs, pro rata to the budget", "%.0f (%+.0f)", scenario->gpus,
                          scenario->gpus - sizing->gpus);
    }
}

static struct phrase large_cost(struct tariff tariff, double energy_j)
{
    double cost = tariff_cost(tariff, energy_j);

    return cost < 1e4 ? phrase_of_money(cost, tariff.currency)
                      : phrase_in_currency(money(cost), tariff.currency);
}

static void add_energy(struct document *document, const struct sizing *sizing)
{
    struct tariff tariff = sizing->terms.tariff;
    double year_j = sizing->mean_w * YEAR_S;

    document_paragraph(document, "Their mean is %s, which is %s over the horizon and %s a year.",
                       with_share(sizing, sizing->mean_w).text,
                       phrase_of(sizing->energy_j / 3600, "Wh").text,
                       phrase_of(year_j / 3600, "Wh").text);
    if (!isnan(tariff.price))
        document_append(document, " Those cost %s and %s%s %s.",
                        large_cost(tariff, sizing->energy_j).text, large_cost(tariff, year_j).text,
                        words_before_price(tariff.currency), phrase_of_price(tariff).text);
    if (!isnan(tariff.carbon_g))
        document_append(document, " They emit %s and %s of CO2.",
                        phrase_of_emissions(tariff_carbon_g(tariff, sizing->energy_j)).text,
                        phrase_of_emissions(tariff_carbon_g(tariff, year_j)).text);
}

static struct chart *add_power_chart(struct document *document, const struct sizing *sizing,
                                     const char *label, const char *x_title)
{
    bool budgeted = !isnan(sizing->terms.budget_w);

    return document_chart(document, .label = label, .x.title = x_title, .y.title = "Power (kW)",
                          .y.limit_name = budgeted ? "Budget" : "Rating",
                          .y.limit =
                              (budgeted ? sizing->terms.budget_w : sizing->nameplate_w) / 1e3);
}

static void add_random_starts(struct document *document, const struct sizing *sizing)
{
    document_subsection(document, "The peaks of the random starts, from lowest to highest");

    struct chart *chart = add_power_chart(document, sizing, "Peaks of random starts",
                                          "Starts that peak no higher (%)");
    for (int i = 0; i < sizing->starts; i++)
        chart_add_xy(chart, 100.0 * (i + 1) / sizing->starts, sizing->random_peaks_w[i] / 1e3);
}

static void add_pilot_checks(struct document *document)
{
    document_section(document, "What a pilot must verify");
    document_list(document, 0)->only = PAGE;
    for (int i = 0; i < COUNT_OF(pilot_checks); i++)
        document_item(document, "%s", pilot_checks[i]);
}

static void add_timeline(struct document *document, const struct sizing *sizing, const char *name,
                         const struct band *band)
{
    struct time_unit unit = time_unit_for(sizing->terms.horizon_s);

    document_subsection(document, "%s", name);

    struct chart *chart = add_power_chart(document, sizing, "Power against time", unit.title);
    chart_add_series(chart, SERIES_BAND, COLOUR_BLUE, NULL);
    for (int i = 0; i < band->count; i++)
        chart_add_point(chart, (struct chart_point){
                                   band->at_s[i] / unit.seconds, band->mean_w[i] / 1e3,
                                   .low = band->low_w[i] / 1e3, .high = band->high_w[i] / 1e3});
}

static void add_traces(struct document *document, const struct sizing *sizing)
{
    const struct mix *mix = &sizing->mix;
    const int *delays_s = sizing->delays_s;

    document_section(document, "Traces");
    document_table(document, mix->trace_count);
    for (int i = 0; i < min_int(mix->trace_count, PAGE_TRACES);
         delays_s += mix->traces[i++].copies) {
        const struct job_trace *trace = &mix->traces[i];
        const struct trace_stats *stats = &sizing->trace_stats[i];

        document_row(document)->only = i < TERMINAL_TRACES ? EVERYWHERE : PAGE;
        document_name(document, "Trace", trace->name);
        document_cell(document, "Copies", "%d", trace->copies);
        document_cell(document, "Peak, of rating", "%.1f%%",
                      100 * stats->peak_w / job_trace_rated_w(trace))
            ->only = PAGE;
        document_value(document, "Least risk", phrase_of_percent(lesser(stats->least_risk, 1)))
            ->only = PAGE;
        document_words(document, "Delays (s; --json has them all)", "%s", "");
        for (int copy = 0; copy < min_int(trace->copies, DELAYS_SHOWN); copy++)
            document_append(document, "%s%d", copy ? " " : "", delays_s[copy]);
        if (trace->copies > DELAYS_SHOWN)
            document_append(document, " \u2026");
    }
}

void describe_sizing(struct document *document, const struct sizing *sizing)
{
    document->title = "The power that a site needs";
    add_answer(document, sizing);
    add_grounds(document, sizing);
    if (!sizing_is_supported(sizing))
        add_pilot(document, sizing);
    document_paragraph(document,
                       "All of this is predicted by composing %s traces, and is for GPUs alone.",
                       basis_name(sizing->mix.simulated));
    document_notice(
        document,
        "This is composed from traces of single jobs, %s, and no site was "
        "measured. Oversubscribing on thin evidence trips breakers: see what a pilot must "
        "verify, below.",
        sizing->mix.simulated ? "on simulated GPUs" : "each repeated")
        ->only = PAGE;
    add_figures(document, sizing);
    add_jobs(document, sizing);
    add_peaks(document, sizing);

    document_section(document, "Capacity, and what it saves");
    add_capacity(document, sizing);
    if (sizing_is_supported(sizing))
        add_savings(document, sizing);
    else if (sizing->least_risk <= RISK_MAX)
        document_append(document, " The traces are already long enough for a --risk above %s.",
                        phrase_of_percent(sizing->least_risk).text);
    add_energy(document, sizing);
    add_random_starts(document, sizing);
    add_pilot_checks(document);

    document_heading(document, "Staggering");
    document_paragraph(
        document,
        "Delays of up to %s bring the peak to %s, for as long as each job keeps to its "
        "trace. Control that then clips every moment at %s is predicted to cost %.2f%% of the "
        "work.",
        phrase_of_time(floor(sizing->terms.max_delay_s)).text,
        with_share(sizing, sizing->scenarios[STAGGERED].capacity_w).text,
        with_share(sizing, sizing->control_limit_w).text, 100 * sizing->control_loss);
    document_caption(document,
                     "The line is the mean, and the band reaches the lowest and highest window.");
    add_timeline(document, sizing, arrangement_names[ALIGNED], &sizing->aligned);
    add_timeline(document, sizing, arrangement_names[STAGGERED], &sizing->staggered);
    add_traces(document, sizing);
}

static json_t *whole_or_null(double count)
{
    return fabs(count) < 1e15 ? json_integer((json_int_t)count) : json_null();
}

/* Takes over `more`, which holds the keys that only this arrangement has. */
static json_t *json_of_scenario(const struct sizing *sizing, enum arrangement arrangement,
                                json_t *more)
{
    const struct scenario *scenario = &sizing->scenarios[arrangement];
    json_t *windows = json_array();

    for (int w = 0; w < sizing->terms.window_count; w++)
        windows = json_append(windows, json_pack("{sf sf}", "window_s", sizing->terms.windows_s[w],
                                                 "peak_w", scenario->peaks_w[w]));
    json_t *result = json_pack("{sf so sf so so so}",                                //
                               "peak_w", scenario->peaks_w[0],                       //
                               "windows", windows,                                   //
                               "capacity_w", scenario->capacity_w,                   //
                               "capital_avoided", number_or_null(scenario->capital), //
                               "gpus", whole_or_null(scenario->gpus),                //
                               "more_gpus", whole_or_null(scenario->gpus - sizing->gpus));
    if (json_object_update(result, more) < 0) {
        json_decref(result);
        result = NULL;
    }
    json_decref(more);
    return result;
}

static json_t *json_of_starts(const struct sizing *sizing)
{
    return json_pack("{si s{sf sf sf sf sf}}", "starts", sizing->starts, "peaks_w", //
                     "min", sizing_random_peak_w(sizing, 0),                        //
                     "p5", sizing_random_peak_w(sizing, 0.05),                      //
                     "p50", sizing_random_peak_w(sizing, 0.5),                      //
                     "p95", sizing_random_peak_w(sizing, 0.95),                     //
                     "max", sizing_random_peak_w(sizing, 1));
}

static json_t *json_of_delays(const struct sizing *sizing)
{
    json_t *delays = json_array();

    for (int i = 0; delays && i < sizing->mix.copies; i++)
        delays = json_append(delays, json_integer(sizing->delays_s[i]));
    return json_pack("{so}", "delays_s", delays);
}

static json_t *json_of_fit(const struct sizing *sizing)
{
    const struct answer *answer = &sizing->answer;
    const struct fit *fit = sizing_fit(sizing);
    bool supported = sizing_is_supported(sizing);
    json_t *pilot = supported ? json_null()
                              : json_pack("{sf so}", "duration_s", answer->pilot_s, "gpus",
                                          whole_or_null(gpus_after_pilot(answer)));

    return json_pack("{so so sf sf ss so so so}",                             //
                     "gpus", whole_or_null(fit->gpus),                        //
                     "jobs", whole_or_null(fit->jobs),                        //
                     "power_w", fit->power_w,                                 //
                     "supply_w", answer->budget_w,                            //
                     "rests_on", supported ? "risk" : "peaks",                //
                     "gpus_by_peaks", whole_or_null(answer->by_peaks.gpus),   //
                     "gpus_by_rating", whole_or_null(answer->by_rating.gpus), //
                     "pilot", pilot);
}

static json_t *json_of_traces(const struct sizing *sizing)
{
    json_t *traces = json_array();

    for (int i = 0; traces && i < sizing->mix.trace_count; i++) {
        const struct job_trace *trace = &sizing->mix.traces[i];
        const struct trace_stats *stats = &sizing->trace_stats[i];

        traces = json_append(
            traces, json_pack("{ss si si sf sf sf sf so sf ss sf}",                            //
                              "trace", trace->name,                                            //
                              "copies", trace->copies,                                         //
                              "gpus", trace->gpus,                                             //
                              "duration_s", job_trace_length_s(trace),                         //
                              "mean_w", stats->mean_w,                                         //
                              "peak_w", stats->peak_w,                                         //
                              "least_risk", lesser(stats->least_risk, 1),                      //
                              "copies_that_fit", whole_or_null(sizing_fit(sizing)->copies[i]), //
                              "counted_w", sizing->answer.job_w[i],                            //
                              "counted_at", counted_names[sizing->answer.counted_at[i]],       //
                              "needed_s", sizing_needed_s(sizing, i)));
    }
    return traces;
}

json_t *json_of_sizing(const struct sizing *sizing)
{
    const struct sizing_terms *terms = &sizing->terms;
    json_t *busiest = json_pack("{ss}", "trace", sizing->mix.traces[sizing->busiest].name);
    json_t *control =
        json_pack("{sf sf}", "limit_w", sizing->control_limit_w, "slowdown", sizing->control_loss);

    json_t *result = json_result(
        sizing_basis(sizing), "so so sf sf sf sf sf sf sb so so sf so so so so so sf sf so", //
        "fit", json_of_fit(sizing),                                                          //
        "gpus", whole_or_null(sizing->gpus),                                                 //
        "nameplate_w", sizing->nameplate_w,                                                  //
        "window_s", terms->windows_s[0],                                                     //
        "horizon_s", terms->horizon_s,                                                       //
        "tick_s", 1.0 / sizing->mix.rate,                                                    //
        "risk", terms->risk,                                                                 //
        "least_risk", lesser(sizing->least_risk, 1),                                         //
        "savings_withheld", !sizing_is_supported(sizing),                                    //
        "budget_w", number_or_null(terms->budget_w),                                         //
        "gpus_at_nameplate", whole_or_null(sizing_gpus_at_nameplate(sizing)),                //
        "coincident_w", sizing->coincident_w,                                                //
        "synchronous", json_of_scenario(sizing, SYNCHRONOUS, busiest),                       //
        "aligned", json_of_scenario(sizing, ALIGNED, json_object()),                         //
        "random", json_of_scenario(sizing, AT_RANDOM, json_of_starts(sizing)),               //
        "staggered", json_of_scenario(sizing, STAGGERED, json_of_delays(sizing)),            //
        "controlled", json_of_scenario(sizing, CONTROLLED, control),                         //
        "mean_w", sizing->mean_w,                                                            //
        "energy_j", sizing->energy_j,                                                        //
        "traces", json_of_traces(sizing));
    json_object_update_new(result, json_of_tariff(terms->tariff, sizing->energy_j));
    return result;
}
