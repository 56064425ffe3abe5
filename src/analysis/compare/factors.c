/*
 * Which of the runs' other columns and labels are settings, and so factors.
 *
 * A setting that is ignored makes unlike runs pass for repeats, whereas an outcome that is taken
 * for a setting only prevents pairs. So each is a factor unless its name or its values show
 * otherwise.
 */
#include <ctype.h>
#include <stdlib.h>

#include "analysis/compare/comparison.h"
#include "base/names.h"
#include "base/quantity.h"
#include "base/text.h"

/* Words of a column's name, in the order in which they decide. */
#define STATISTIC_WORDS " mean avg average median peak std stddev p50 p90 p95 p99 "
#define SETTING_WORDS                                                                        \
    " limit cap budget target fraction scale format parallel accum accumulation lr seq len " \
    "length "                                                                                \
    "clock mhz model dataset config "
#define OUTCOME_WORDS                                                                          \
    " latency energy joules power watts memory mem vram temp temperature util utilization "    \
    "utilisation mfu hfu flops tflops time duration elapsed runtime seconds throughput speed " \
    "speedup efficiency cost carbon co2 emissions accuracy perplexity ppl loss score reward "  \
    "error ttft tpot itl total "

/* Only a name's last word counts for these two. */
#define UNIT_WORDS " s sec second ms j joule wh kwh watt token "
#define IDENTIFIER_WORDS                                                                           \
    " id uuid index idx row no number run job trial repeat rep repetition replicate attempt seed " \
    "round "                                                                                       \
    "timestamp date datetime time start started end ended created at host hostname user note "     \
    "notes comment comments description remarks url link path dir file log status "

#define REPEAT_WORDS " seed trial repeat rep repetition replicate attempt run "

/* Runs whose energies are further apart than this are not taken for repeats without need. */
#define REPEATS_SPREAD_MAX 0.05

#define NO_WORDS " no false off disabled "
#define YES_WORDS " yes true on enabled "

/* A name with one of these words may only restate those traits. */
static const struct {
    const char *words;
    trait_set traits;
} restatements[] = {
    {" model params parameters layers experts hidden ", TRAIT(MODEL)},
    {" precision dtype bits bytes products ", TRAIT(PRECISION)},
    {" batch bs steps ", TRAIT(BATCH) | TRAIT(GPUS)},
    {" gpu gpus nodes world ", TRAIT(GPU) | TRAIT(GPUS)},
};

enum { SAMPLE_SIZE = 1000, UNIQUE_RUNS_MIN = 4, WORD_SIZE = 24 };

/* Words part at punctuation, and where a capital follows a small letter. */
static bool has_word(const char *name, const char *list, bool last_only)
{
    bool found = false;

    while (*name && (last_only || !found)) {
        char word[WORD_SIZE];
        int length = 0;

        while (isalnum((unsigned char)name[length]) &&
               !(length && isupper((unsigned char)name[length]) &&
                 islower((unsigned char)name[length - 1])))
            length++;
        if (length)
            found = text_format(word, sizeof word, "%.*s", length, name) &&
                    text_is_among(word, list, false);
        name += max_int(length, 1);
    }
    return found;
}

/* The values that one column has in the runs that were read so far. */
struct values {
    struct names texts, words; /* as they are written, and the keys of those that are no numbers */
    const struct setting **settings; /* for each text */
    int capacity;
    int runs, distinct;               /* that are not empty */
    int switches, amounts, irregular; /* among the distinct ones */
    double least, most;               /* of the numbers */
    bool varies;
};

static void values_free(struct values *values)
{
    names_free(&values->texts);
    names_free(&values->words);
}

/* NAN for any other text. */
static double read_number(const char *text)
{
    static const enum dimension dimensions[] = {NUMBER, WATTS, MEGAHERTZ};
    bool negative = *text == '-';
    struct error ignored;
    double number;

    if (text_is_among(text, NO_WORDS, false))
        return 0;
    if (text_is_among(text, YES_WORDS, false))
        return 1;
    for (int i = 0; i < COUNT_OF(dimensions); i++)
        if (quantity_read(text + negative, dimensions[i], (struct notation){'.', NULL}, &number,
                          &ignored))
            return negative ? 0 - number : number;
    return NAN;
}

/* People choose numbers such as 0.25, 275 and 2048, and not 41.7, 1873 or a long code. */
static bool is_irregular(const char *text, double number)
{
    char rounded[32];
    int digits = 0;

    for (const char *at = text; isnan(number) && *at; at++)
        digits += is_digit(*at);
    number = fabs(isnan(number) ? strtod(text, NULL) : number);
    if (digits >= 6 || number == floor(number))
        return digits >= 6 || (number > 100 && fmod(number, 5) > 0 && fmod(number, 16) > 0);
    text_format(rounded, sizeof rounded, "%.2g", number);
    return strtod(rounded, NULL) != number;
}

/* NULL if memory runs out. */
static const struct setting *find_setting(struct values *values, const char *name, const char *text,
                                          struct arena *arena)
{
    int known = values->texts.count, index = names_add(&values->texts, text);

    if (index < known)
        return index < 0 ? NULL : values->settings[index];
    text = values->texts.items[index];

    double number = read_number(text);
    int word = isnan(number) ? names_add(&values->words, trait_key(text, arena)) : 0;
    const struct setting setting = {name,
                                    {!*text          ? -INFINITY
                                     : isnan(number) ? FIRST_WORD + word
                                                     : number,
                                     "", CLONE(arena, text, strlen(text) + 1)}};
    values->settings =
        arena_grow(arena, values->settings, known, &values->capacity, sizeof(struct setting *));
    if (arena->failed || word < 0)
        return NULL;
    values->distinct += *text != '\0';
    values->switches += text_is_among(text, NO_WORDS YES_WORDS, false) && *text;
    values->amounts += strpbrk(text, "0123456789") && number != 0 && number != 1;
    values->irregular += is_irregular(text, number);
    values->least = known ? fmin(values->least, number) : number;
    values->most = known ? fmax(values->most, number) : number;
    return values->settings[index] = CLONE(arena, &setting, 1);
}

/* What its name and its values say of a column, whatever the other factors are. */
static enum column_role judge_alone(const struct other_column *column, const struct values *values)
{
    const char *name = column->name;

    if (column->chosen)
        return column->role;
    if (values->amounts > 0 && has_word(name, STATISTIC_WORDS, false))
        return OUTCOME;
    if (has_word(name, SETTING_WORDS, false) || values->switches == values->distinct)
        return FACTOR;
    if (values->amounts > 0 &&
        (has_word(name, OUTCOME_WORDS, false) || has_word(name, UNIT_WORDS, true)))
        return OUTCOME;
    if (has_word(name, IDENTIFIER_WORDS, true) || has_word(name, " unnamed ", false))
        return IDENTIFIER;
    if (2 * values->distinct > values->runs && 2 * values->irregular > values->distinct)
        return values->words.count > 1 ? IDENTIFIER : OUTCOME;
    return FACTOR;
}

static bool is_recorded(const char *key)
{
    return text_starts_with(key, SETUP_PREFIX);
}

static const char *name_of(const char *key)
{
    return key + (is_recorded(key) ? strlen(SETUP_PREFIX) : 0);
}

static int find_label(const struct labels *labels, const char *name)
{
    for (int i = 0; i < labels->count; i++)
        if (labels->keys[i] && names_match(name_of(labels->keys[i]), name))
            return i;
    return -1;
}

/*
 * Gives each run the column's value as its next setting, which is not yet counted. It stops early
 * at a column that is plainly no factor. A fact that the hooks did not record is unknown, not
 * different.
 */
static bool read_column(struct run_results *runs, const struct other_column *column,
                        struct arena *arena, struct values *values)
{
    const struct setting *first = NULL;
    int position = -1;

    for (struct run_result *run = runs->items; run < runs->items + runs->count; run++) {
        if (run == runs->items || run->labels.keys != run[-1].labels.keys)
            position = find_label(&run->labels, column->name);

        const char *text = position < 0 ? "" : run->labels.values[position];
        const struct setting *setting = find_setting(values, column->name, text, arena);
        if (!setting)
            return false;
        run->settings[run->setting_count] = setting;
        values->runs += *text != '\0';
        if (!*text && column->recorded)
            continue;
        first = first ? first : setting;
        values->varies |= setting->trait.number != first->trait.number;
        if (values->runs == SAMPLE_SIZE && values->varies && values->irregular > 0 &&
            judge_alone(column, values) != FACTOR)
            break;
    }
    return true;
}

struct member {
    uint64_t configuration; /* a hash of the traits that are looked at */
    double unit_j;
};

static int order_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;

    return a->configuration != b->configuration ? COMPARE(a->configuration, b->configuration)
                                                : COMPARE(a->unit_j, b->unit_j);
}

struct grouping {
    int configurations;
    double spread; /* the widest range of energy within one of them, as a share */
};

/* Groups the runs by these traits. `members` has room for one for each run. */
static struct grouping group_by(const struct run_results *runs, trait_set traits,
                                struct member *members)
{
    struct grouping grouping = {0};

    for (int i = 0; i < runs->count; i++) {
        uint64_t hash = TEXT_HASH_START;

        for (trait_set left = traits; left; left &= left - 1) {
            const struct trait *trait = run_trait(&runs->items[i], __builtin_ctzll(left));

            hash = text_hash(hash, &trait->number, sizeof trait->number);
            hash = text_hash(hash, trait->key, strlen(trait->key) + 1);
        }
        members[i] = (struct member){hash, run_unit_j(&runs->items[i])};
    }
    qsort(members, (size_t)runs->count, sizeof *members, order_members);
    for (const struct member *at = members, *first = at; at < members + runs->count; at++) {
        first = at->configuration == first->configuration ? first : at;
        grouping.configurations += at == first;
        grouping.spread = greater(grouping.spread, at->unit_j / first->unit_j - 1);
    }
    return grouping;
}

/* The trait of the column that was just read. */
static trait_set newest_trait(const struct run_results *runs)
{
    return TRAIT(run_trait_count(runs->items));
}

/* Whether the column that was just read follows from these traits. */
static bool restates(const struct run_results *runs, trait_set traits, struct member *members)
{
    int count = group_by(runs, traits, members).configurations;

    return group_by(runs, traits | newest_trait(runs), members).configurations == count;
}

/* A column that its name leaves out is still a setting if it is swept, or explains a difference. */
static bool is_hidden_setting(const struct values *values, enum column_role role,
                              struct grouping without, struct grouping with)
{
    bool is_swept = role == OUTCOME && !values->irregular && without.configurations > 1 &&
                    with.configurations >= values->distinct * without.configurations;

    return is_swept || (without.spread > REPEATS_SPREAD_MAX && with.spread < without.spread / 2);
}

/* Of a column that is new in nearly every row. Measurements lie close together, and names never
 * repeat. */
static bool looks_swept(const struct other_column *column, const struct values *values)
{
    if (values->words.count)
        return values->words.count < values->runs;
    return values->most > 1.25 * values->least && (2 * values->irregular <= values->distinct ||
                                                   has_word(column->name, " limit cap ", false));
}

/* Two kinds of column depend on all the other factors, and so wait until those are known. */
static enum column_role judge(const struct run_results *runs, const struct other_column *column,
                              const struct values *values, bool may_wait, struct member *members)
{
    enum column_role role = judge_alone(column, values);

    if (!values->varies)
        return CONSTANT;
    if (column->chosen)
        return role;
    for (int i = 0; role == FACTOR && i < COUNT_OF(restatements); i++)
        if (has_word(column->name, restatements[i].words, false) &&
            restates(runs, restatements[i].traits, members))
            return DERIVED;

    bool has_few_values = role != FACTOR && !has_word(column->name, REPEAT_WORDS, true) &&
                          2 * values->distinct <= values->runs + 1;
    bool is_unique =
        role == FACTOR && runs->count >= UNIQUE_RUNS_MIN && values->distinct > 0.75 * runs->count;
    if (!has_few_values && !is_unique)
        return role;
    if (may_wait)
        return UNDECIDED;

    struct grouping without = group_by(runs, newest_trait(runs) - 1, members);
    struct grouping with = group_by(runs, 2 * newest_trait(runs) - 1, members);
    if (has_few_values)
        return is_hidden_setting(values, role, without, with) ? FACTOR : role;

    if (with.configurations == without.configurations)
        return has_word(column->name, SETTING_WORDS, false) ? FACTOR : IDENTIFIER;
    if (without.spread > REPEATS_SPREAD_MAX || without.configurations == 1 ||
        looks_swept(column, values))
        return FACTOR;
    return values->words.count ? IDENTIFIER : OUTCOME;
}

static struct other_column *find_column(const struct comparison *comparison, const char *name)
{
    for (int i = 0; i < comparison->column_count; i++)
        if (names_match(comparison->columns[i].name, name))
            return &comparison->columns[i];
    return NULL;
}

static bool list_columns(struct comparison *comparison, struct arena *arena)
{
    const struct run_results *runs = comparison->runs;
    int capacity = 0;

    for (const struct run_result *run = runs->items; run < runs->items + runs->count; run++) {
        if (run > runs->items && run->labels.keys == run[-1].labels.keys)
            continue;
        for (int i = 0; i < run->labels.count; i++) {
            const char *key = run->labels.keys[i];

            if (!key || find_column(comparison, name_of(key)))
                continue;
            comparison->columns = arena_grow(arena, comparison->columns, comparison->column_count,
                                             &capacity, sizeof *comparison->columns);
            if (!comparison->columns)
                return false;
            comparison->columns[comparison->column_count++] =
                (struct other_column){name_of(key), .recorded = is_recorded(key)};
        }
    }
    return true;
}

static bool apply_choice(struct comparison *comparison, struct name_list names,
                         enum column_role role, struct error *error)
{
    const char *option = role == FACTOR ? "--factor" : "--ignore";

    for (int i = 0; i < names.count; i++) {
        struct other_column *column = find_column(comparison, names.items[i]);
        char known[MESSAGE_SIZE / 2] = "";

        for (int j = 0; !column && j < comparison->column_count; j++)
            TEXT_APPEND(known, "%s%s", j ? ", " : "", comparison->columns[j].name);
        if (!column)
            return refuse(
                error, "%s \"%.60s\" is not among the runs' other columns or labels (%s%s)", option,
                names.items[i], *known ? "name one of " : "they have none", known);
        if (column->chosen && column->role != role)
            return refuse(error, "--factor and --ignore both name \"%.60s\"", names.items[i]);
        column->chosen = true;
        column->role = role;
    }
    return true;
}

static bool decide(struct run_results *runs, struct other_column *column, bool may_wait,
                   struct arena *arena, struct error *error)
{
    SCRATCH(scratch);
    struct values values __attribute__((cleanup(values_free))) = {0};
    struct member *members = NEW(&scratch, struct member, runs->count);

    if (!members || !read_column(runs, column, arena, &values))
        return fail_memory(error);
    column->role = judge(runs, column, &values, may_wait, members);
    if (column->role == FACTOR && runs->items->setting_count == RUN_SETTINGS_MAX)
        return refuse(error, "over %d columns or labels tell the runs apart (remove some)",
                      RUN_SETTINGS_MAX);
    for (int i = 0; column->role == FACTOR && i < runs->count; i++)
        runs->items[i].setting_count++;
    return true;
}

bool choose_factors(struct run_results *runs, struct comparison *comparison, struct arena *arena,
                    struct error *error)
{
    if (!list_columns(comparison, arena))
        return fail_memory(error);
    if (!apply_choice(comparison, runs->factors, FACTOR, error) ||
        !apply_choice(comparison, runs->ignored, IGNORED, error))
        return false;

    size_t most = (size_t)min_int(comparison->column_count, RUN_SETTINGS_MAX + 1);
    const struct setting **settings = NEW(arena, const struct setting *, most *(size_t)runs->count);
    if (!settings)
        return fail_memory(error);
    for (int i = 0; i < runs->count; i++) {
        runs->items[i].settings = settings + most * (size_t)i;
        runs->items[i].setting_count = 0;
    }
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < comparison->column_count; i++)
            if ((pass == 0 || comparison->columns[i].role == UNDECIDED) &&
                !decide(runs, &comparison->columns[i], pass == 0, arena, error))
                return false;
    return true;
}
