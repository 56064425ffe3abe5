#include "daemon/billing.h"

#include "base/json.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static void add_to(double *total, double added)
{
    if (!isnan(added))
        *total = isnan(*total) ? added : *total + added;
}

/* Moves an owner's bill to the front. A new one may push out the oldest. */
static struct bill *move_to_front(struct billing *billing, struct owner owner)
{
    int at = 0;

    while (at < billing->count && !owner_equal(billing->bills[at].owner, owner))
        at++;
    struct bill bill =
        at < billing->count
            ? billing->bills[at]
            : (struct bill){.owner = owner, .used_j = NAN, .saved_j = NAN, .saved_margin_j = NAN};
    if (at == BILLS_MAX)
        at--;
    billing->count = max_int(billing->count, at + 1);
    memmove(billing->bills + 1, billing->bills, (size_t)at * sizeof bill);
    billing->bills[0] = bill;
    return billing->bills;
}

void billing_charge(struct billing *billing, const struct owner *user, struct energy_update update,
                    double now_s)
{
    if (billing->allocated && user && user->slurm_id &&
        user->slurm_id != billing->bills[0].owner.slurm_id)
        billing->allocated = billing->bills[0].whole = false;
    if (billing->allocated || user) {
        struct bill *bill = billing->allocated ? billing->bills : move_to_front(billing, *user);

        add_to(&bill->used_j, update.added_j);
        bill->whole &= !update.is_gap;
        bill->seen_s = now_s;
    }
    while (billing->count && now_s - billing->bills[billing->count - 1].seen_s > BILL_KEPT_S)
        billing->count--;
}

/* A job that Slurm requeues keeps its id, and starts a new bill. */
void billing_begin_job(struct billing *billing, struct owner owner, double now_s)
{
    *move_to_front(billing, owner) = (struct bill){owner, NAN, NAN, true, now_s, NAN};
    billing->allocated = true;
}

struct bill *billing_end_job(struct billing *billing, long slurm_id)
{
    for (int i = 0; i < billing->count; i++)
        if (billing->bills[i].owner.slurm_id == slurm_id) {
            billing->allocated &= i > 0;
            return &billing->bills[i];
        }
    return NULL;
}

bool billing_credit(struct billing *billing, uid_t user, struct estimate added_j)
{
    for (int i = 0; i < billing->count; i++)
        if (billing->bills[i].owner.user == user) {
            add_to(&billing->bills[i].saved_j, added_j.value);
            add_to(&billing->bills[i].saved_margin_j, added_j.margin);
            return true;
        }
    return false;
}

/* json_real gives NULL for NAN, and "o?" turns that into null. */
json_t *json_of_bill(const struct bill *bill)
{

    return json_pack("{so? sI so? so? so* sb}", "slurm_job_id", count_or_null(bill->owner.slurm_id),
                     "user", (json_int_t)bill->owner.user, "energy_j", json_real(bill->used_j),
                     "saved_j", json_real(bill->saved_j), "saved_margin_j",
                     json_real(bill->saved_margin_j), "complete", bill->whole);
}

#define BILL_SUFFIX ".job"

static bool parse_bill(json_t *record, struct stored_bill *stored)
{
    const json_t *bill = json_object_get(record, "bill"), *unused;
    json_int_t id, user;
    int whole;

    if (json_unpack(record, "{s{sI sI so so sb} so sF}", "bill", "slurm_job_id", &id, "user", &user,
                    "energy_j", &unused, "saved_j", &unused, "complete", &whole, "counter_j",
                    &unused, "counted_s", &stored->counted_s) != 0)
        return false;
    stored->counter_j = number_at(record, "counter_j");
    stored->bill = (struct bill){
        .owner = {(uid_t)user, .slurm_id = (long)id},
        .used_j = number_at(bill, "energy_j"),
        .saved_j = number_at(bill, "saved_j"),
        .saved_margin_j = number_at(bill, "saved_margin_j"),
        .whole = whole && !isnan(stored->counter_j),
    };
    return true;
}

enum lookup bill_load(const struct journal *journal, const char *uuid, struct stored_bill *stored,
                      struct error *error)
{
    struct path path;
    json_t *record;

    if (!journal_path(journal, uuid, BILL_SUFFIX, &path, error))
        return NOT_READ;

    enum lookup lookup = journal_read(journal, path.text, &record, error);
    if (lookup == FOUND_RECORD && !parse_bill(record, stored))
        lookup = FOUND_DAMAGE;
    json_decref(record);
    return lookup;
}

bool bill_store(const struct journal *journal, const char *uuid, const struct stored_bill *stored,
                struct error *error)
{
    struct path path;

    if (!journal_path(journal, uuid, BILL_SUFFIX, &path, error))
        return false;
    if (!stored) {
        unlink(path.text);
        return true;
    }
    return journal_write(journal, path.text,
                         json_pack("{so so? sf}", "bill", json_of_bill(&stored->bill), "counter_j",
                                   json_real(stored->counter_j), "counted_s", stored->counted_s),
                         error);
}
