#include "daemon/billing.h"

#include <math.h>
#include <string.h>

static void add_to(double *total, double added)
{
    if (!isnan(added))
        *total = isnan(*total) ? added : *total + added;
}

/* Moves an owner's bill to the front. A new one may push out the oldest. */
static struct bill *bring_forward(struct billing *billing, struct owner owner)
{
    int at = 0;

    while (at < billing->count && !owner_equal(billing->bills[at].owner, owner))
        at++;
    struct bill bill = at < billing->count
                           ? billing->bills[at]
                           : (struct bill){.owner = owner, .used_j = NAN, .saved_j = NAN};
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
    if (billing->booked && user && user->slurm_id &&
        user->slurm_id != billing->bills[0].owner.slurm_id)
        billing->booked = billing->bills[0].whole = false;
    if (billing->booked || user) {
        struct bill *bill = billing->booked ? billing->bills : bring_forward(billing, *user);

        add_to(&bill->used_j, update.added_j);
        bill->whole &= !update.is_gap;
        bill->seen_s = now_s;
    }
    while (billing->count && now_s - billing->bills[billing->count - 1].seen_s > BILL_KEPT_S)
        billing->count--;
}

/* A job that Slurm requeues keeps its id, and starts a new bill. */
void billing_book(struct billing *billing, struct owner owner, double now_s)
{
    *bring_forward(billing, owner) = (struct bill){owner, NAN, NAN, true, now_s};
    billing->booked = true;
}

struct bill *billing_settle(struct billing *billing, long slurm_id)
{
    for (int i = 0; i < billing->count; i++)
        if (billing->bills[i].owner.slurm_id == slurm_id) {
            billing->booked &= i > 0;
            return &billing->bills[i];
        }
    return NULL;
}

bool billing_credit(struct billing *billing, uid_t user, double added_j)
{
    for (int i = 0; i < billing->count; i++)
        if (billing->bills[i].owner.user == user) {
            add_to(&billing->bills[i].saved_j, added_j);
            return true;
        }
    return false;
}

/* json_real gives NULL for NAN, and "o?" turns that into null. */
json_t *json_of_bill(const struct bill *bill)
{
    long id = bill->owner.slurm_id;

    return json_pack("{so? sI so? so? sb}", "slurm_job_id", id ? json_integer(id) : NULL, "user",
                     (json_int_t)bill->owner.user, "energy_j", json_real(bill->used_j), "saved_j",
                     json_real(bill->saved_j), "complete", bill->whole);
}
