#include "report/ramp_report.h"

#include <math.h>

#include "analysis/runs/unsmoothed_file.h"
#include "report/result_fields.h"

/* The counters may miss so much of the rate. The limits allow for that, but the filler cannot. */
#define HIDDEN_FALL_S 0.1
#define MOSTLY 0.5 /* of the time */

/* The true swing may be `hidden_w` more. */
static json_t *json_of_verdict(double swing_w, double hidden_w, double allowed_w)
{
    if (swing_w > allowed_w)
        return json_false();
    return swing_w + hidden_w <= allowed_w ? json_true() : json_null();
}

json_t *json_of_ramp_result(struct ramp_result result)
{
    struct ramp_terms terms = result.terms;
    double allowed_w = result.node_share * terms.rate_w_per_s * terms.window_s;
    double fall_w = terms.fills ? result.fall_w : NAN;
    double unread_w = result.unread_share > 0 ? INFINITY : 0;
    double hidden_w = unread_w + allowed_w * HIDDEN_FALL_S / terms.window_s;

    return json_pack("{sf sf sf so so so so so so so so}",                             //
                     "rate_w_per_s", terms.rate_w_per_s,                               //
                     "window_s", terms.window_s,                                       //
                     "node_share", result.node_share,                                  //
                     "rise_held", json_of_verdict(result.rise_w, unread_w, allowed_w), //
                     "fall_held", json_of_verdict(fall_w, hidden_w, allowed_w),        //
                     "rise_w", number_or_null(result.rise_w),                          //
                     "fall_w", number_or_null(result.fall_w),                          //
                     "least_w_per_s", number_or_null(result.least_w_per_s),            //
                     "throttled_share", number_or_null(result.throttled_share),        //
                     "unread_share", number_or_null(result.unread_share),              //
                     "filler_j", number_or_null(result.filler_j));
}

static json_t *json_of_unsmoothed(struct unsmoothed found)
{
    struct oscillation strongest = found.oscillation;

    if (isnan(found.ramp.rise_w))
        return json_null();
    return json_pack("{ss sf sf so sf}", "basis", "predicted", "rise_w", found.ramp.rise_w,
                     "fall_w", found.ramp.fall_w, "oscillation",
                     strongest.amplitude_w > 0
                         ? json_pack("{sf sf}", "frequency_hz", strongest.frequency_hz,
                                     "amplitude_w", strongest.amplitude_w)
                         : json_null(),
                     "lost_s", found.lost_s);
}

void ramp_add_comparison(json_t *summary, const char *folder, struct warnings *warnings)
{
    json_t *ramp = json_object_get(summary, "ramp");
    json_t *strongest = json_array_get(json_object_get(summary, "oscillations"), 0);
    struct unsmoothed found;
    struct error error;

    if (!ramp)
        return;
    if (!unsmoothed_read(folder, number_at(ramp, "window_s"), &found, &error))
        warn(warnings, "the job's power without smoothing is unknown: %s", error.text);
    json_object_set_new(ramp, "oscillation", strongest ? json_deep_copy(strongest) : json_null());
    json_object_set_new(ramp, "unsmoothed", json_of_unsmoothed(found));
}

static struct phrase rate_at(const json_t *figures, const char *key, double window_s)
{
    return phrase_of(number_at(figures, key) / window_s, "W/s");
}

static void append_verdict(struct document *document, const json_t *ramp, const char *subject,
                           const char *key)
{
    const json_t *held = json_object_get(ramp, key);

    document_append(document, " %s %s", subject,
                    json_is_true(held)    ? "held"
                    : json_is_false(held) ? "did not hold"
                                          : "is not known to have held");
}

static void add_answer(struct document *document, const json_t *ramp, const char *basis)
{
    double window_s = number_at(ramp, "window_s");
    bool fills = !isnan(number_at(ramp, "filler_j"));

    document_answer(document, "The ramp was %s", rate_at(ramp, "rate_w_per_s", 1).text);
    if (number_at(ramp, "node_share") < 1)
        document_append(document, ", of which these GPUs had %s",
                        phrase_of_percent(number_at(ramp, "node_share")).text);
    if (isnan(number_at(ramp, "rise_w"))) {
        document_append(document, ", and no power was read.");
        return;
    }
    document_append(document, ".");
    append_verdict(document, ramp, fills ? "Its rise" : "It", "rise_held");
    if (fills)
        append_verdict(document, ramp, "and its fall", "fall_held");
    document_append(document, ": mean power over %s rose by at most %s",
                    phrase_of_time(window_s).text, rate_at(ramp, "rise_w", window_s).text);
    if (fills)
        document_append(document, ", and fell by at most %s",
                        rate_at(ramp, "fall_w", window_s).text);
    document_append(document, " (%s).", basis);
    if (number_at(ramp, "unread_share") > 0)
        document_append(document, " That leaves out %s of the run, which could not be read.",
                        phrase_of_percent(number_at(ramp, "unread_share")).text);
    if (number_at(ramp, "least_w_per_s") > number_at(ramp, "rate_w_per_s"))
        document_append(document, " From idle, these GPUs' limits can hold no less than %s.",
                        rate_at(ramp, "least_w_per_s", 1).text);
}

/* The summary's other ramps are of single readings, and would seem to contradict the answer. */
static void append_readings(struct document *document, const json_t *summary, const json_t *ramp)
{
    const json_t *shortest = json_array_get(json_object_get(summary, "ramps"), 0);
    double over_s = number_at(shortest, "over_s");

    if (is_true_at(ramp, "rise_held") &&
        number_at(shortest, "rise_w") / over_s >
            number_at(ramp, "node_share") * number_at(ramp, "rate_w_per_s"))
        document_append(
            document, " Single readings, which also show shorter dips, rose by up to %s in %s.",
            phrase_of(number_at(shortest, "rise_w"), "W").text, phrase_of_time(over_s).text);
}

static void add_cost(struct document *document, const json_t *ramp, double energy_j)
{
    double lost_s = number_at(json_object_get(ramp, "unsmoothed"), "lost_s");
    double filler_j = number_at(ramp, "filler_j");

    if (isnan(number_at(ramp, "throttled_share")))
        document_paragraph(document, "Power limits could not be changed.");
    else
        document_paragraph(document, "The ramp's limits held the job back %s of the time.",
                           phrase_of_percent(number_at(ramp, "throttled_share")).text);
    if (lost_s > 0)
        document_append(document, " That cost %s (predicted).", phrase_of_time(lost_s).text);
    if (number_at(ramp, "throttled_share") > MOSTLY)
        document_append(document, " If its power swings within its steps, as with batches of "
                                  "varying length, a longer --window costs less.");
    if (filler_j > 0)
        document_append(document, " The filler burned %s, or %s of the GPUs' energy (estimated).",
                        phrase_of_energy(filler_j).text,
                        phrase_of_percent(filler_j / energy_j).text);
    else if (filler_j == 0)
        document_append(document, " The filler never ran. It needs a job that marks its steps.");
}

static void add_row(struct document *document, const char *name, const char *basis,
                    const json_t *figures, double window_s)
{
    const json_t *strongest = json_object_get(figures, "oscillation");

    document_row(document);
    document_words(document, "Power", "%s (%s)", name, basis);
    document_value(document, "Steepest rise", rate_at(figures, "rise_w", window_s));
    document_value(document, "Steepest fall", rate_at(figures, "fall_w", window_s));
    if (json_is_object(strongest))
        document_words(document, "Strongest oscillation", "%s at %.3g Hz",
                       phrase_of(number_at(strongest, "amplitude_w"), "W").text,
                       number_at(strongest, "frequency_hz"));
    else
        document_words(document, "Strongest oscillation", "none stands out");
}

void describe_ramp(struct document *document, const json_t *summary)
{
    const json_t *ramp = json_object_get(summary, "ramp");
    const json_t *unsmoothed = json_object_get(ramp, "unsmoothed");
    const char *basis = text_at(summary, "basis");
    double window_s = number_at(ramp, "window_s");

    if (!json_is_object(ramp))
        return;
    add_answer(document, ramp, basis);
    append_readings(document, summary, ramp);
    add_cost(document, ramp, number_at(summary, "energy_j"));
    if (!json_is_object(unsmoothed)) {
        document_append(document, " The time lost and the power without smoothing are unknown, "
                                  "since the job was not recorded at full speed.");
        return;
    }
    add_row(document, "with smoothing", basis, ramp, window_s);
    add_row(document, "without", "predicted", unsmoothed, window_s);
}
