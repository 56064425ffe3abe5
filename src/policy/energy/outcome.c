#include "policy/energy/outcome.h"

#include <math.h>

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
    return account;
}

void ledger_settle(struct ledger *ledger)
{
    ledger->current = with_doubtful(ledger);
    ledger->doubtful = (struct account){0};
}

void ledger_add(struct ledger *ledger, enum step_kind kind, bool doubtful, double time_s,
                double energy_j)
{
    struct account *account = doubtful ? &ledger->doubtful : &ledger->current;
    bool was_planned = ledger->current.tuned.time_s.count || ledger->doubtful.tuned.time_s.count;

    if (!doubtful)
        ledger_settle(ledger);
    if (kind == BASELINE_STEP)
        step_tally_add(&account->baseline, time_s, energy_j);
    if (kind == PLANNED_STEP || was_planned)
        step_tally_add(&account->tuned, time_s, energy_j);
    else if (kind == PROBE_STEP)
        step_tally_add(&account->probing, time_s, energy_j);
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

void ledger_close(struct ledger *ledger)
{
    ledger->closed_saved_j += account_saved_j(&ledger->current);
    if (ledger->current.tuned.time_s.count)
        ledger->earlier = ledger->current;
    ledger->current = ledger->doubtful = (struct account){0};
}

struct account ledger_headline(const struct ledger *ledger)
{
    struct account account = with_doubtful(ledger);

    return account.tuned.time_s.count || !ledger->earlier.tuned.time_s.count ? account
                                                                             : ledger->earlier;
}

double ledger_saved_j(const struct ledger *ledger)
{
    struct account account = with_doubtful(ledger);

    if (ledger_headline(ledger).baseline.energy_j.count == 0)
        return NAN;
    return ledger->closed_saved_j + account_saved_j(&account);
}

static struct estimate relative_change(const struct tally *before, const struct tally *after)
{
    double ratio = tally_mean(after) / tally_mean(before);

    return (struct estimate){
        .value = ratio - 1,
        .margin = hypot(tally_margin(after), ratio * tally_margin(before)) / tally_mean(before),
    };
}

struct estimate account_saving(const struct account *account)
{
    struct estimate change = relative_change(&account->baseline.energy_j, &account->tuned.energy_j);

    return (struct estimate){-change.value, change.margin};
}

struct estimate account_slowdown(const struct account *account)
{
    return relative_change(&account->baseline.time_s, &account->tuned.time_s);
}
