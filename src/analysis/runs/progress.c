#include "analysis/runs/progress.h"

#include "base/text.h"

/* Returns whether the source is new. */
static bool roll_add(struct roll *roll, int source)
{
    int at = 0;

    while (at < roll->count && roll->sources[at] != source)
        at++;
    if (at < roll->count || at == ROLL_MAX)
        return false;
    roll->sources[at] = source;
    roll->count++;
    return true;
}

static void add_gpu(struct progress *progress, const char *model)
{
    progress->gpus++;
    if (*model && !strstr(progress->gpu, model))
        TEXT_APPEND(progress->gpu, "%s%s", *progress->gpu ? " + " : "", model);
}

static void add_step(struct haul *steps, const struct event *event)
{
    if (steps->count == 0)
        steps->from_s = event->time_s - event->number;
    steps->count++;
    steps->to_s = event->time_s;
}

/*
 * A count is for work that came before it. So the steady part leaves out the first count of every
 * process, up to the moment that one of them counts again.
 */
static void add_tokens(struct progress *progress, const struct event *event)
{
    struct haul *steady = &progress->steady;

    if (progress->first_counts.count == 0)
        steady->from_s = event->time_s;
    progress->tokens += event->number;
    steady->to_s = event->time_s;
    if (steady->count > 0 || !roll_add(&progress->first_counts, event->source))
        steady->count += event->number;
}

static int find_label(const struct progress *progress, const char *key)
{
    int at = 0;

    while (at < progress->label_count && strcmp(progress->labels[at].key, key) != 0)
        at++;
    return at;
}

static bool add_label(struct progress *progress, const struct event *event)
{
    int at = find_label(progress, event->key);

    if (at == LABELS_MAX || strlen(event->key) >= LABEL_KEY_SIZE)
        return false;
    struct label *label = &progress->labels[at];
    if (event->source != 0 && (label->fixed || strcmp(label->value, event->text) == 0))
        return false;
    TEXT_COPY(label->key, event->key);
    TEXT_COPY(label->value, event->text);
    text_make_printable(label->value); /* it may have been cut within a character */
    label->fixed = event->source == 0;
    progress->label_count = max_int(progress->label_count, at + 1);
    return true;
}

bool progress_add(struct progress *progress, const struct event *event)
{
    switch (event->kind) {
    case EVENT_GPU:
        add_gpu(progress, event->text);
        return true;
    case EVENT_RANK:
        progress->ranks = max_int(progress->ranks, (int)lesser(event->number, 1e9));
        roll_add(&progress->local_ranks, event->source);
        return true;
    case EVENT_SPREAD:
        progress->spread = true;
        return true;
    case EVENT_STEP:
        add_step(&progress->steps, event);
        return true;
    case EVENT_TOKENS:
        add_tokens(progress, event);
        return true;
    case EVENT_LABEL:
        return add_label(progress, event);
    case EVENT_FORECAST:
        progress->has_forecast = true;
        progress->saving = event->number;
        return true;
    default:
        return true;
    }
}

const char *progress_label(const struct progress *progress, const char *key)
{
    int at = find_label(progress, key);

    return at < progress->label_count ? progress->labels[at].value : "";
}

bool progress_owns_tokens(const struct progress *progress)
{
    return !progress_is_partial(progress) ||
           (strcmp(progress_label(progress, "tokens"), "local") == 0 &&
            !progress_has_spare_gpus(progress));
}
