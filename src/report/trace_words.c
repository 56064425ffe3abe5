#include "report/trace_words.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"

const char *const time_class_names[] = {
    [COMPUTE] = "compute-bound",
    [MEMORY] = "memory-bound",
    [COMMUNICATION] = "exposed communication",
    [COPYING] = "copies",
    [IDLE] = "idle",
};

const char *energy_basis(const struct breakdown *breakdown)
{
    return breakdown->alignment.simulated ? "simulated" : "measured";
}

struct phrase phrase_of_part(const struct breakdown *breakdown, double time_s)
{
    return phrase_of_percent(time_s / outlay_total(breakdown->spent).time_s);
}

static void add_split(struct sentence *sentence, const struct breakdown *breakdown)
{
    const struct outlay *spent = breakdown->spent;
    int gpus = breakdown->rank_count;

    TEXT_APPEND(sentence->text,
                "%d GPU%s ran %.0f kernel%s in %s%s: %s compute-bound, %s memory-bound", gpus,
                gpus == 1 ? "" : "s", breakdown->kernels, breakdown->kernels == 1 ? "" : "s",
                phrase_of_time(breakdown->summary ? breakdown->busy_s : breakdown->span_s).text,
                breakdown->summary ? " of kernel time" : "",
                phrase_of_part(breakdown, spent[COMPUTE].time_s).text,
                phrase_of_part(breakdown, spent[MEMORY].time_s).text);

    struct phrase communication = phrase_of_part(breakdown, spent[COMMUNICATION].time_s);
    if (breakdown->summary)
        TEXT_APPEND(sentence->text, " and %s communication", communication.text);
    else
        TEXT_APPEND(sentence->text, ", %s exposed communication, %s copies and %s idle",
                    communication.text, phrase_of_part(breakdown, spent[COPYING].time_s).text,
                    phrase_of_part(breakdown, spent[IDLE].time_s).text);
    TEXT_APPEND(sentence->text, " (measured%s).",
                isnan(breakdown->low_mhz) ? ", with kernels classed by name" : "");
}

static void add_waiting(struct sentence *sentence, const struct breakdown *breakdown)
{
    const struct rank_account *straggler = breakdown->straggler;

    if (straggler) {
        double each_s = straggler->caused_s / (breakdown->rank_count - 1);
        TEXT_APPEND(sentence->text,
                    " The others wait for %s: %s each on average, or %s of the time.",
                    straggler->name, phrase_of_time(each_s).text,
                    phrase_of_percent(each_s / outlay_total(straggler->spent).time_s).text);
    } else if (!isnan(breakdown->ranks->waited_s) && breakdown->spent[COMMUNICATION].time_s > 0) {
        TEXT_APPEND(sentence->text, " No one rank keeps the others waiting.");
    }
}

static void add_energy(struct sentence *sentence, const struct trace_result *result)
{
    struct metered metered = result->breakdown->metered;

    TEXT_APPEND(sentence->text, " That took %s, at %s a GPU",
                phrase_of_energy(metered.energy_j).text,
                phrase_of(metered.energy_j / metered.covered_s, "W").text);
    if (metered.judged_s > 0)
        TEXT_APPEND(sentence->text, ", power-limited for %s of the time",
                    phrase_of_percent(metered.limited_s / metered.judged_s).text);
    TEXT_APPEND(sentence->text, " (%s).", energy_basis(result->breakdown));
    if (!isnan(result->tariff.price))
        TEXT_APPEND(sentence->text, " It cost %s.",
                    phrase_of_number(tariff_cost(result->tariff, metered.energy_j)).text);
    if (!isnan(result->tariff.carbon_g))
        TEXT_APPEND(sentence->text, " It emitted %s of CO2.",
                    phrase_of(tariff_carbon_g(result->tariff, metered.energy_j), "g").text);
}

struct sentence say_breakdown(const struct trace_result *result)
{
    struct sentence sentence = {""};

    add_split(&sentence, result->breakdown);
    add_waiting(&sentence, result->breakdown);
    if (has_energy(result->breakdown))
        add_energy(&sentence, result);
    return sentence;
}

struct sentence say_classes(const struct breakdown *breakdown)
{
    struct sentence sentence = {""};

    if (isnan(breakdown->low_mhz))
        return (struct sentence){
            "Whether a kernel is compute-bound or memory-bound is a guess from "
            "its name. To measure it, give traces at two clocks and --clocks."};
    TEXT_APPEND(sentence.text,
                "Times are at %.0f MHz. A kernel is compute-bound if half or more of its time "
                "scales with the clock, as measured against %.0f MHz.",
                breakdown->high_mhz, breakdown->low_mhz);
    if (breakdown->guessed_s > 0)
        TEXT_APPEND(sentence.text,
                    " Kernels with %s of the time ran at one clock only, so their class is a guess "
                    "from the name.",
                    phrase_of_part(breakdown, breakdown->guessed_s).text);
    return sentence;
}

struct sentence say_alignment(const struct breakdown *breakdown)
{
    const struct alignment *alignment = &breakdown->alignment;
    struct sentence sentence = {"The traces are laid over the power log "};

    if (alignment->method == AS_TOLD)
        TEXT_APPEND(sentence.text, "as --first-kernel says");
    else if (alignment->method == BY_STARTS)
        TEXT_APPEND(sentence.text, "by assuming that both began together");
    else if (alignment->method == BY_DATES && alignment->shift_s == 0)
        TEXT_APPEND(sentence.text, "by their dates");
    else
        TEXT_APPEND(sentence.text, "by their dates, with the log %sin UTC%+g",
                    alignment->method == BY_DATES ? "" : "taken to be ", alignment->shift_s / 3600);
    TEXT_APPEND(sentence.text,
                ": the first kernel falls %s %s the first reading. A reading holds for %s, and its "
                "energy is shared by time among all that ran meanwhile, so classes and kernels "
                "differ less in power here than they really do.",
                phrase_of_time(fabs(alignment->first_kernel_s)).text,
                alignment->first_kernel_s < 0 ? "before" : "after",
                phrase_of_time(breakdown->metered.covered_s / breakdown->metered.readings).text);
    return sentence;
}

struct phrase phrase_of_class(const struct kernel_account *kernel)
{
    static const char *const names[] = {"compute", "memory", "communication"};
    struct phrase phrase = {""};

    TEXT_COPY(phrase.text, names[kernel->class]);
    if (!isnan(kernel->sensitivity))
        TEXT_APPEND(phrase.text, " (%.0f%%)", 100 * clamp(kernel->sensitivity, 0, 1));
    return phrase;
}

struct phrase phrase_of_kernel(const char *name)
{
    static const char unnamed[] = "(anonymous namespace)";
    struct phrase phrase = {""};
    char *out = phrase.text;
    int depth = 0;

    name += text_starts_with(name, "void ") ? strlen("void ") : 0;
    while (*name && out < phrase.text + sizeof phrase.text - 1) {
        if (text_starts_with(name, unnamed)) {
            name += strlen(unnamed);
        } else if (text_starts_with(name, "::") && (out == phrase.text || out[-1] != '>')) {
            while (out > phrase.text && (isalnum((unsigned char)out[-1]) || out[-1] == '_'))
                out--;
            name += 2;
        } else if (*name == '(' && depth == 0 && out > phrase.text) {
            break;
        } else {
            depth += (*name == '<') - (*name == '>');
            *out++ = *name++;
        }
    }
    *out = '\0';
    text_make_printable(phrase.text);
    return phrase;
}

int choose_ranks(const struct breakdown *breakdown, int most, const struct rank_account **chosen)
{
    int count = min_int(breakdown->rank_count, most);

    for (int i = 0; i < count; i++)
        chosen[i] = &breakdown->ranks[i];
    if (breakdown->straggler && breakdown->straggler - breakdown->ranks >= count)
        chosen[count - 1] = breakdown->straggler;
    return count;
}
