#include "daemon/booking.h"

#include <math.h>
#include <unistd.h>

#define BOOKING_SUFFIX ".job"

static double number_or_nan(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static bool parse(json_t *record, struct booking *booking)
{
    json_t *used, *saved, *counter;
    json_int_t id, user;
    int whole;

    if (json_unpack(record, "{s{sI sI so so sb} so sF}", "bill", "slurm_job_id", &id, "user", &user,
                    "energy_j", &used, "saved_j", &saved, "complete", &whole, "counter_j", &counter,
                    "counted_s", &booking->counted_s) != 0)
        return false;
    booking->counter_j = number_or_nan(counter);
    booking->bill = (struct bill){
        .owner = {(uid_t)user, (long)id},
        .used_j = number_or_nan(used),
        .saved_j = number_or_nan(saved),
        .whole = whole && json_is_number(counter),
    };
    return true;
}

enum lookup booking_load(const struct journal *journal, const char *uuid, struct booking *booking,
                         struct error *error)
{
    struct path path;
    json_t *record;

    if (!journal_path(journal, uuid, BOOKING_SUFFIX, &path, error))
        return NOT_READ;

    enum lookup lookup = journal_read(journal, path.text, &record, error);
    if (lookup == FOUND_RECORD && !parse(record, booking))
        lookup = FOUND_DAMAGE;
    json_decref(record);
    return lookup;
}

bool booking_store(const struct journal *journal, const char *uuid, const struct booking *booking,
                   struct error *error)
{
    struct path path;

    if (!journal_path(journal, uuid, BOOKING_SUFFIX, &path, error))
        return false;
    if (!booking) {
        unlink(path.text);
        return true;
    }
    return journal_write(journal, path.text,
                         json_pack("{so so? sf}", "bill", json_of_bill(&booking->bill), "counter_j",
                                   json_real(booking->counter_j), "counted_s", booking->counted_s),
                         error);
}
