#include "base/phrase.h"

#include <math.h>
#include <time.h>

#include "base/text.h"

/* What rounds to nothing must not come out as "-0.0". */
static double shown(double value, int decimals)
{
    return fabs(value) < pow(10, -decimals) / 2 ? 0 : value;
}

static struct phrase with_unit(double value, int digits, const char *unit)
{
    struct phrase phrase = {"unknown"};

    if (!isfinite(value))
        return phrase;
    int decimals = value == 0 ? 0 : (int)clamp(digits - 1 - floor(log10(fabs(value))), 0, 9);
    text_format(phrase.text, sizeof phrase.text, "%.*f", decimals, shown(value, decimals));

    char *end = phrase.text + strlen(phrase.text);
    while (decimals-- > 0 && end[-1] == '0')
        end -= 1 + (decimals == 0);
    *end = '\0';
    TEXT_APPEND(phrase.text, "%s", unit);
    return phrase;
}

struct phrase phrase_of_number(double value)
{
    return with_unit(value, 4, "");
}

struct phrase phrase_of(double value, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    char prefixed[32];
    int prefix = 0;

    for (; fabs(value) >= 1000 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        value /= 1000;
    text_format(prefixed, sizeof prefixed, " %s%s", prefixes[prefix], unit);
    return with_unit(value, 4, prefixed);
}

struct phrase phrase_of_energy(double energy_j)
{
    struct phrase phrase = phrase_of(energy_j, "J");

    if (energy_j >= 3600)
        TEXT_APPEND(phrase.text, " (%s)", phrase_of(energy_j / 3600, "Wh").text);
    return phrase;
}

struct phrase phrase_of_time(double time_s)
{
    if (time_s > 0 && time_s < 1e-3)
        return with_unit(time_s * 1e6, 3, " \u00b5s");
    if (time_s > 0 && time_s < 1)
        return with_unit(time_s * 1e3, 3, " ms");
    if (time_s < 120)
        return with_unit(time_s, 3, " s");
    return time_s < 7200 ? with_unit(time_s / 60, 3, " min") : with_unit(time_s / 3600, 3, " h");
}

struct phrase phrase_of_percent(double share)
{
    if (share > 0 && share < 1e-5)
        return (struct phrase){"under 0.001%"};
    if (share > 0.999 && share < 1)
        return (struct phrase){"over 99.9%"};
    return with_unit(100 * share, fabs(share) < 0.01 ? 2 : 3, "%");
}

struct phrase phrase_of_tally(const struct tally *tally, double scale, int decimals)
{
    struct phrase phrase = {"unknown"};

    if (tally->count > 0)
        text_format(phrase.text, sizeof phrase.text, "%.*f", decimals,
                    shown(scale * tally->mean, decimals));
    if (tally->count > 1)
        TEXT_APPEND(phrase.text, " \u00b1 %.*f", decimals, fabs(scale) * tally_margin(tally));
    return phrase;
}

struct phrase phrase_of_date(double time_s)
{
    struct phrase phrase = {"unknown"};
    struct tm parts;

    if (time_s >= 0 && time_s < 1e11 && gmtime_r(&(time_t){(time_t)time_s}, &parts))
        strftime(phrase.text, sizeof phrase.text, "%F %T", &parts);
    return phrase;
}

void text_print_rest(FILE *out, int count)
{
    if (count > 0)
        fprintf(out, "  and %d more, which --json lists\n", count);
}
