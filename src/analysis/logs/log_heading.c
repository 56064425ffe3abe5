#include "analysis/logs/log_heading.h"

#include <ctype.h>

#include "base/text.h"

enum { WORDS_MAX = 24, WORD_SIZE = 16 };

struct words {
    int count;
    char items[WORDS_MAX][WORD_SIZE];
};

/* Any character beyond ASCII counts as a letter, as the micro sign must. */
static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || (unsigned char)c >= 0x80;
}

/* "gpu0", "powerWatts", "GPUIndex" and "gpuid" are two words each, and "mW" and "GPUs" are one. */
static bool starts_word(const char *start, const char *at)
{
    static const char *const leads[] = {"gpu", "device", "power", "host"};
    unsigned char before = (unsigned char)at[-1], here = (unsigned char)*at;

    for (int i = 0; i < COUNT_OF(leads); i++)
        if ((size_t)(at - start) == strlen(leads[i]) &&
            strncasecmp(start, leads[i], strlen(leads[i])) == 0)
            return tolower(here) != 's' || isalpha((unsigned char)at[1]);
    return !isdigit(before) != !isdigit(here) ||
           (at - start > 2 && isupper(here) && islower((unsigned char)at[1]) && at[1] != 's') ||
           (at - start > 1 && islower(before) && isupper(here));
}

/* Labels in braces name a series, and Weights & Biases puts "RUN - " before "system/". */
static struct words split_words(const char *text)
{
    const char *metric = strcasestr(text, " - system/");
    struct words words = {0};

    for (text = metric ? metric : text; *text && *text != '{' && words.count < WORDS_MAX;) {
        const char *start = text++;
        if (!is_in_word(*start) && *start != '%')
            continue;
        while (*start != '%' && is_in_word(*text) && !starts_word(start, text))
            text++;
        text_format(words.items[words.count++], WORD_SIZE, "%.*s", (int)(text - start), start);
    }
    return words;
}

/* `list` has each of its words between blanks. */
static int count_of(const struct words *words, const char *list)
{
    int found = 0;

    for (int i = 0; i < words->count; i++)
        found += text_is_among(words->items[i], list, false);
    return found;
}

static bool has(const struct words *words, const char *list)
{
    return count_of(words, list) > 0;
}

static bool has_only(const struct words *words, const char *list)
{
    return words->count > 0 && count_of(words, list) == words->count;
}

static const struct unit *find_unit(const struct words *words, enum dimension dimension)
{
    const struct unit *unit = NULL;

    for (int i = 0; i < words->count; i++) {
        /* No GPU draws megawatts, whatever the letter case. */
        bool milli = dimension == WATTS && strcasecmp(words->items[i], "mw") == 0;
        const struct unit *found = unit_find(dimension, milli ? "mW" : words->items[i]);
        unit = found ? found : unit;
    }
    return unit;
}

/* The numbers in "power_5s", "p95" and "avg_10" are no GPU's. */
static bool has_number(const struct words *words)
{
    for (int i = 0; i < words->count; i++)
        if (is_digit(*words->items[i]) &&
            !(i > 0 && text_is_among(words->items[i - 1], " p avg mean ", false)) &&
            !(i + 1 < words->count && unit_find(SECONDS, words->items[i + 1])))
            return true;
    return false;
}

/* A heading with any other word may be of a part of the GPU, or be worked out from its power. */
static bool is_plain(const struct words *words)
{
    static const char usual[] =
        " power pwr pow wattage draw usage consumption reading current instant instantaneous inst "
        "powinst average avg mean gpu gpus board card device cuda graphics package node host per "
        "system process total in nvml nvidia smi dcgm fi dev metrics w mw uw kw watt watts "
        "milliwatts ";
    int numbers = 0;

    for (int i = 0; i < words->count; i++)
        numbers += is_digit(*words->items[i]);
    return count_of(words, usual) + numbers == words->count;
}

static struct heading read_power(const struct words *words, const struct unit *unit,
                                 bool has_labels)
{
    static const char not_draw[] =
        " limit lim cap pcap capped capping max min peak idle percent pct % util management state "
        "source violation smoothing profile std cpu rapl ram dram memory mem module energy tdp tgp "
        "rated default ratio frac fraction delta headroom baseline budget target mode psu pdu ipmi "
        "bmc j joules wh kwh ";
    bool of_gpu = has(words, " gpu draw dcgm card graphics "), plain = is_plain(words);
    bool instant = has(words, " instant instantaneous inst powinst ");
    bool mean = has(words, " average avg mean median ");
    bool summed = has(words, " total sum all ") || (has(words, " node system ") && !of_gpu);
    bool numbered = has_labels || has_number(words);

    if (has(words, not_draw) || (has(words, " pkg package per ") && !of_gpu))
        return (struct heading){.role = ROLE_OTHER};

    /* What makes one heading better than another, the weightiest first. */
    const bool merits[] = {
        !summed && !has(words, " process "),
        plain,
        plain && numbered,
        of_gpu,
        !has(words, " w ") || has(words, " power pwr "),
        instant,
        !mean,
    };
    return (struct heading){
        .role = ROLE_POWER,
        .rank = rank_by(merits, COUNT_OF(merits)),
        .unit = unit,
        .numbered = numbered,
        .of_gpu = of_gpu,
        .summed = summed,
        .is_mean = mean && !has(words, " draw graphics "),
        .averaged = !instant && has(words, " draw dcgm "),
    };
}

/* Over values in watts, a heading that does not speak of power is a dashboard's name for a GPU. */
static struct heading read_legend(const struct words *words)
{
    struct words usual = split_words("GPU 0 power");

    if (has(words, " limit cap tdp cpu ram dram memory psu pdu ") ||
        has_only(words, " max min peak idle "))
        return (struct heading){.role = ROLE_OTHER};
    if (has(words, " total sum all average avg mean "))
        return read_power(words, NULL, false);

    struct heading heading = read_power(&usual, NULL, false);
    heading.is_legend = true;
    heading.of_gpu = has(words, " gpu ");
    return heading;
}

static struct heading read_time(const struct words *words)
{
    const struct unit *unit = find_unit(words, SECONDS);
    int known =
        count_of(words, " time timestamp stamp ts t datetime date unix epoch utc local iso "
                        "wall clock relative rel elapsed runtime since start process in "
                        "from uptime sample offset monotonic system index current log run ");

    if (has_only(words, " date day "))
        return (struct heading){.role = ROLE_DATE};
    if (known + (unit != NULL) != words->count ||
        !(has(words, " time timestamp ts t datetime unix elapsed runtime uptime ") ||
          (unit && !known)))
        return (struct heading){0};
    int rank = has(words, " timestamp stamp datetime unix utc wall ") ? 2
               : has(words, " relative rel elapsed runtime offset ")  ? 0
                                                                      : 1;
    if (!unit && has(words, " runtime relative ")) /* as Weights & Biases calls its seconds */
        unit = has(words, " runtime process wall ") ? unit_find(SECONDS, "s") : NULL;
    return (struct heading){.role = ROLE_TIME, .rank = rank, .unit = unit};
}

static struct heading read_label(const struct words *words)
{
    if (has(words, " uuid serial ") && has_only(words, " gpu device uuid serial "))
        return (struct heading){.role = ROLE_GPU, .rank = RANK_UUID};
    if (has(words, " gpu device dev card entity cuda ") &&
        has_only(words, " gpu device dev card entity cuda id idx index number num no nr "))
        return (struct heading){.role = ROLE_GPU,
                                .rank = has(words, " id idx index ") ? RANK_GPU_ID : RANK_GPU};
    if (has_only(words, " index idx ") || (has(words, " bus ") && has(words, " id ")))
        return (struct heading){.role = ROLE_GPU, .rank = RANK_INDEX};
    if (has_only(words, " local rank series id "))
        return (struct heading){.role = ROLE_GPU, .rank = RANK_PROCESS};
    if (has(words, " host hostname node instance machine server ip ") &&
        has_only(words, " host hostname node instance machine server ip name id rank idx index "))
        return (struct heading){.role = ROLE_HOST};
    if (has(words, " phase stage ") && has_only(words, " phase stage name label "))
        return (struct heading){.role = ROLE_PHASE, .rank = has(words, " phase ")};
    return (struct heading){0};
}

static bool is_bare(const struct words *words)
{
    const char *before = "gpu", *last = "0";

    for (int i = 0; i < words->count; i++) {
        before = i ? last : before;
        last = words->items[i];
    }
    return has_only(words, " value ") ||
           (isdigit((unsigned char)*last) && strcasecmp(before, "gpu") == 0);
}

struct heading heading_read(const char *text, bool in_watts)
{
    static const char others[] =
        " energy memory mem used free temperature temp c utilization utilisation util % clock "
        "clocks mhz freq frequency fan pstate voltage step epoch iteration iter batch loss tokens "
        "duration latency model run trial repeat experiment seed mig pid rapl cpu ram "
        "pcap limit ";
    const struct words words = split_words(text);
    const struct unit *watts = find_unit(&words, WATTS);

    if (has(&words, " reasons pviol ")) {
        bool bits = has(&words, " active ") || has_only(&words, " clock clocks event reasons ");
        bool flag = has(&words, " pviol ") || (has(&words, " cap ") && !has(&words, " counters "));
        return (struct heading){.role = bits || flag ? ROLE_LIMIT : ROLE_OTHER, .bits = bits};
    }
    bool says_power = watts || has(&words, " power pwr pow powinst wattage ");
    if (says_power || has_only(&words, " draw "))
        return read_power(&words, watts, strchr(text, '{'));
    if (in_watts)
        return read_legend(&words);
    struct heading time = read_time(&words), label = read_label(&words);
    if (time.role || label.role)
        return time.role ? time : label;
    bool bare = text_starts_with(text, "GPU-") || (words.count && is_bare(&words));
    if ((has(&words, others) && !text_starts_with(text, "GPU-")) ||
        strcasecmp(text, "GPU_I_ID") == 0)
        return (struct heading){.role = ROLE_OTHER};
    return (struct heading){.role = bare ? ROLE_BARE : ROLE_NONE, .numbered = bare};
}
