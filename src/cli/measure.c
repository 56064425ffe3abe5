#include <math.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/private_daemon.h"
#include "cli/surveying.h"
#include "cli/watch.h"

#define MOST_INTERVAL_S 60

struct settings {
    double interval_s, budget_w;
    const char *windows;
    struct tariff tariff;
    struct text_list labels;
    const char *output, *html;
    bool json;
};

static const struct option options[] = {
    {OPTION("interval", "S", QUANTITY, interval_s, "between readings, from 10 ms to 60 s"),
     .dimension = SECONDS, .fallback = "100ms"},
    {OPTION("label", "KEY=VALUE", TEXTS, labels,
            "for compare: name, architecture, precision, batch, loss or score; may be repeated")},
    OPTIONS_SURVEY,
    OPTIONS_WRAPPER,
    {0},
};

static bool parse_label(const char *text, struct label *label, struct error *error)
{
    int length = (int)strcspn(text, "=");
    struct error fault;
    double batch;

    if (length == 0 || !text[length] || !text[length + 1])
        return refuse(error, "--label \"%.60s\" is not KEY=VALUE (write precision=bf16)", text);
    if (!text_format(label->key, sizeof label->key, "%.*s", length, text) ||
        !TEXT_COPY(label->value, text + length + 1))
        return refuse(error,
                      "--label \"%.60s\" is too long (a key may have %d bytes, and a value %d)",
                      text, LABEL_KEY_SIZE - 1, MESSAGE_SIZE - 1);
    if (strcmp(label->key, "batch") == 0 && !quantity_parse(label->value, WHOLE, &batch, &fault))
        return refuse(error, "--label batch %s", fault.text);
    if ((strcmp(label->key, "loss") == 0 || strcmp(label->key, "score") == 0) &&
        isnan(label_number(label->value)))
        return refuse(error, "--label %s \"%.60s\" is not a number (write 2.31)", label->key,
                      label->value);
    return true;
}

/* Only a mistake on the command line stops the job from being run. */
static bool prepare(const struct settings *settings, struct watch *watch, struct error *error)
{
    bool was_root;

    if (settings->interval_s < LEAST_INTERVAL_S || settings->interval_s > MOST_INTERVAL_S)
        return refuse(error, "--interval must be from %g ms to %d s", 1e3 * LEAST_INTERVAL_S,
                      MOST_INTERVAL_S);
    for (int i = 0; i < settings->labels.count; i++)
        if (!parse_label(settings->labels.items[i], &watch->labels[i], error))
            return false;
    if (!read_survey_options(settings->budget_w, settings->windows, settings->tariff,
                             &watch->wanted, error) ||
        !become_sudo_user(&was_root, error))
        return false;
    if (was_root && setresuid(getuid(), getuid(), getuid()) < 0)
        return fail(error, "cannot give up root (measure needs no sudo)");
    if (was_root)
        say_who_runs_job("measure needs no sudo");
    watch->interval_s = settings->interval_s;
    watch->label_count = settings->labels.count;
    watch->json = settings->json;
    return watch_reserve(watch, settings->output, settings->html, error);
}

static int run(const void *settings, char **operands)
{
    struct watch *watch = watch_get();
    struct error error;

    watch->command = operands;
    return prepare(settings, watch, &error) ? watch_job(watch) : complain(&error);
}

const struct command measure_command = {
    .name = "measure",
    .operands = "-- COMMAND...",
    .summary = "Record a command's power and energy, and change nothing",
    .details = "It needs no privilege. The summary gives energy by GPU, step, token and phase, and "
               "for a pipeline predicts what run would save. Whole boards are counted, so on a "
               "shared machine set CUDA_VISIBLE_DEVICES.",
    .example = "wattshed measure -o runs/bf16 --label precision=bf16 -- python train.py",
    .options = options,
    .operand_count = WRAPS_COMMAND,
    .settings_size = sizeof(struct settings),
    .run = run,
};
