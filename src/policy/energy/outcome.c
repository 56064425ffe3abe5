/*
 * A saving compares the tuned steps with what they would have used, which the few baseline steps
 * stand for. The error of that baseline is shared by all steps, and so never averages out. It comes
 * from noise between steps, and from drift: most baseline steps run at the start, and the GPUs then
 * warm and cool. The planned steps show how large that drift is.
 */
#include "policy/energy/outcome.h"

#include <math.h>

enum { BLOCK_STEPS = 8 };

#define BLOCK_S 10
#define DRIFT_DEVIATIONS 3

void step_tally_add(struct step_tally *tally, double time_s, double energy_j)
{
    tally_add(&tally->time_s, time_s);
    tally_add(&tally->energy_j, energy_j);
}

static void step_tally_merge(struct step_tally *into, const struct step_tally *from)
{
    tally_merge(&into->time_s, &from->time_s);
    tally_merge(&into->energy_j, &from->energy_j);
}

static struct account with_doubtful(const struct ledger *ledger)
{
    struct account account = ledger->current;

    step_tally_merge(&account.baseline, &ledger->doubtful.baseline);
    step_tally_merge(&account.probing, &ledger->doubtful.probing);
    step_tally_merge(&account.tuned, &ledger->doubtful.tuned);
    step_tally_merge(&account.used, &ledger->doubtful.used);
    step_tally_merge(&account.weights, &ledger->doubtful.weights);
    step_tally_merge(&account.unscaled, &ledger->doubtful.unscaled);
    return account;
}

static void multiply(struct tally *tally, double factor)
{
    tally->mean *= factor;
    tally->squares *= square(factor);
}

static void resize(struct tally *baseline, struct tally *probing, struct tally *tuned,
                   const struct tally *used, const struct tally *weights)
{
    if (used->count == 0)
        return;
    multiply(baseline, weights->mean);
    multiply(probing, weights->mean);
    multiply(tuned, used->mean / tuned->mean);
}

/* The baseline becomes that of steps with the tuned steps' sizes, if there are any. */
static struct account at_real_size(struct account account)
{
    if (account.unscaled.time_s.count && !account.used.time_s.count &&
        !account.probing.time_s.count)
        account.baseline = account.unscaled;
    resize(&account.baseline.time_s, &account.probing.time_s, &account.tuned.time_s,
           &account.used.time_s, &account.weights.time_s);
    resize(&account.baseline.energy_j, &account.probing.energy_j, &account.tuned.energy_j,
           &account.used.energy_j, &account.weights.energy_j);
    return account;
}

void ledger_settle(struct ledger *ledger)
{
    ledger->current = with_doubtful(ledger);
    ledger->doubtful = (struct account){0};
}

static void add_to_block(struct account *account, double time_s, double energy_j)
{
    struct step_tally *block = &account->block;

    step_tally_add(block, time_s, energy_j);
    if (block->time_s.count < BLOCK_STEPS ||
        (double)block->time_s.count * block->time_s.mean < BLOCK_S)
        return;
    step_tally_add(&account->blocks, block->time_s.mean, tally_mean(&block->energy_j));
    *block = (struct step_tally){0};
}

void ledger_add(struct ledger *ledger, enum step_kind kind, bool doubtful, const struct step *step)
{
    const struct scaling *scaling = &step->scaling;
    bool scaled = scaling->expected > 0;
    double time_s = scaled ? scaling->used.time_s / scaling->weight.time_s : step->ranks->time_s;
    double energy_j = scaled ? scaling->used.energy_j / scaling->expected : step->energy_j;
    struct account *account = doubtful ? &ledger->doubtful : &ledger->current;
    bool was_planned = ledger->current.tuned.time_s.count || ledger->doubtful.tuned.time_s.count;

    if (!doubtful)
        ledger_settle(ledger);
    if (kind == BASELINE_STEP)
        step_tally_add(&account->baseline, time_s, energy_j);
    ledger->current.opening += kind == BASELINE_STEP && !was_planned;
    if (kind == PLANNED_STEP && !doubtful)
        add_to_block(account, time_s, energy_j);
    if (kind == PLANNED_STEP || was_planned)
        step_tally_add(&account->tuned, time_s, energy_j);
    else if (kind == PROBE_STEP)
        step_tally_add(&account->probing, time_s, energy_j);
    if (scaled && kind == BASELINE_STEP)
        step_tally_add(&account->unscaled, scaling->used.time_s, scaling->used.energy_j);
    if (scaled && (kind == PLANNED_STEP || was_planned)) {
        step_tally_add(&account->used, scaling->used.time_s, scaling->used.energy_j);
        step_tally_add(&account->weights, scaling->weight.time_s,
                       isnan(energy_j) ? NAN : scaling->weight.energy_j);
    }
}

static double account_saved_j(const struct account *account)
{
    struct step_tally changed = account->probing;

    step_tally_merge(&changed, &account->tuned);
    if (account->baseline.energy_j.count == 0 || changed.energy_j.count == 0)
        return 0;

    double baseline_j = account->baseline.energy_j.mean;
    double saved_j = (double)changed.time_s.count * (baseline_j - changed.energy_j.mean);
    if (account->tuned.energy_j.count)
        saved_j += (double)account->interrupted * (baseline_j - account->tuned.energy_j.mean);
    return saved_j;
}

/* How far the baseline's mean may be from that of the whole run, as a share of it. */
static double find_drift(const struct account *account, const struct tally *blocks)
{
    double steps = (double)account->baseline.time_s.count;
    double opening = (double)account->opening, later = greater(steps - opening, 0);

    return DRIFT_DEVIATIONS * fmax(tally_deviation(blocks) / blocks->mean, 0) *
           sqrt(square(opening) + later) / steps;
}

static double account_margin_j(const struct account *account)
{
    const struct tally *baseline = &account->baseline.energy_j;
    struct step_tally changed = account->probing;

    step_tally_merge(&changed, &account->tuned);
    if (baseline->count == 0 || changed.energy_j.count == 0)
        return 0;

    double steps = (double)(changed.time_s.count + account->interrupted);
    double noise_j = baseline->count > 1
                         ? tally_margin(baseline)
                         : tally_margin(&changed.energy_j) * sqrt((double)changed.energy_j.count);
    if (isnan(noise_j))
        return fabs(account_saved_j(account)); /* one step against one shows nothing */
    return steps * hypot(noise_j * sqrt(1 + (double)baseline->count / steps),
                         baseline->mean * find_drift(account, &account->blocks.energy_j));
}

void ledger_close(struct ledger *ledger)
{
    struct account account = at_real_size(ledger->current);

    ledger->closed_saved_j += account_saved_j(&account);
    ledger->closed_margin_j = hypot(ledger->closed_margin_j, account_margin_j(&account));
    if (account.tuned.time_s.count)
        ledger->earlier = account;
    ledger->current = ledger->doubtful = (struct account){0};
}

struct account ledger_headline(const struct ledger *ledger)
{
    struct account account = at_real_size(with_doubtful(ledger));

    return account.tuned.time_s.count || !ledger->earlier.tuned.time_s.count ? account
                                                                             : ledger->earlier;
}

double ledger_saved_j(const struct ledger *ledger)
{
    struct account account = at_real_size(with_doubtful(ledger));

    if (ledger_headline(ledger).baseline.energy_j.count == 0)
        return NAN;
    return ledger->closed_saved_j + account_saved_j(&account);
}

double ledger_saved_margin_j(const struct ledger *ledger)
{
    struct account account = at_real_size(with_doubtful(ledger));

    return isnan(ledger_saved_j(ledger))
               ? NAN
               : hypot(ledger->closed_margin_j, account_margin_j(&account));
}

static struct estimate relative_change(const struct tally *before, const struct tally *after,
                                       double drift)
{
    double ratio = tally_mean(after) / tally_mean(before);
    double noise = hypot(tally_margin(after), ratio * tally_margin(before)) / tally_mean(before);

    return (struct estimate){ratio - 1, hypot(noise, ratio * drift)};
}

struct estimate account_saving(const struct account *account)
{
    struct estimate change = relative_change(&account->baseline.energy_j, &account->tuned.energy_j,
                                             find_drift(account, &account->blocks.energy_j));

    return (struct estimate){-change.value, change.margin};
}

struct estimate account_slowdown(const struct account *account)
{
    return relative_change(&account->baseline.time_s, &account->tuned.time_s,
                           find_drift(account, &account->blocks.time_s));
}
