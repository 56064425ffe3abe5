#include "wire/requests.h"

#include "base/util.h"
#include "wire/fields.h"

enum { LIMIT_MAX_W = 100000 };

json_t *message_lease(const char *uuid)
{
    return seal(MESSAGE_LEASE, json_pack("{ss}", "gpu", uuid));
}

const char *read_lease(const json_t *message)
{
    return json_string_value(json_object_get(message, "gpu"));
}

json_t *message_granted(struct leeway leeway)
{
    return seal(MESSAGE_DONE, json_pack("{si si si si}", "least_limit_w", leeway.least_limit_w,
                                        "limit_w", leeway.found_limit_w, "low_mhz", leeway.low_mhz,
                                        "top_mhz", leeway.top_mhz));
}

struct leeway read_granted(const json_t *message)
{
    return (struct leeway){
        .least_limit_w = max_int(count_at(message, "least_limit_w", LIMIT_MAX_W), 0),
        .found_limit_w = max_int(count_at(message, "limit_w", LIMIT_MAX_W), 0),
        .low_mhz = max_int(count_at(message, "low_mhz", CLOCK_MAX_MHZ), 0),
        .top_mhz = max_int(count_at(message, "top_mhz", CLOCK_MAX_MHZ), 0),
    };
}

json_t *message_limit(int limit_w)
{
    return seal(MESSAGE_LIMIT, json_pack("{si}", "limit_w", limit_w));
}

int read_limit(const json_t *message)
{
    return count_at(message, "limit_w", LIMIT_MAX_W);
}

json_t *message_clock(int core_mhz)
{
    return seal(MESSAGE_CLOCK, json_pack("{si}", "core_mhz", core_mhz));
}

int read_clock(const json_t *message)
{
    return count_at(message, "core_mhz", CLOCK_MAX_MHZ);
}

json_t *message_memory(int memory_mhz)
{
    return seal(MESSAGE_MEMORY, json_pack("{si}", "memory_mhz", memory_mhz));
}

int read_memory(const json_t *message)
{
    return count_at(message, "memory_mhz", CLOCK_MAX_MHZ);
}
