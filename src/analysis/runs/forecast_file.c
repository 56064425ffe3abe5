#include "analysis/runs/forecast_file.h"

#include <stdint.h>

#include "base/json.h"

static json_t *json_of_range(struct saving_range range)
{
    return json_pack("{sf sf so so}", "allowed_slowdown", range.allowed, "saving", range.likely,
                     "low", number_or_null(range.low), "high", number_or_null(range.high));
}

json_t *json_of_forecast(const struct saving_forecast *forecast)
{
    json_t *json = json_of_range(forecast->by_default), *offers = json_array();

    if (forecast->offer.allowed > 0)
        offers = json_append(offers, json_of_range(forecast->offer));
    json_object_set_new(json, "offers", offers);
    json_object_set_new(json, "this_node_only", json_boolean(forecast->partial));
    json_object_set_new(json, "user",
                        isnan(forecast->user) ? json_null()
                                              : json_integer((json_int_t)forecast->user));
    return json;
}

static struct saving_range read_range(const json_t *object, double allowed)
{
    struct saving_range range = {allowed, number_at(object, "low"), number_at(object, "saving"),
                                 number_at(object, "high")};

    if (!(range.low >= 0 && range.low <= range.likely && range.likely <= range.high &&
          range.high <= 1))
        range.low = range.high = NAN;
    return range;
}

struct saving_forecast read_forecast(const json_t *object)
{
    const json_t *offered = json_array_get(json_object_get(object, "offers"), 0);
    struct saving_range offer = read_range(offered, number_at(offered, "allowed_slowdown"));
    double user = number_at(object, "user");

    return (struct saving_forecast){
        .by_default = read_range(object, FORECAST_SLOWDOWN),
        .offer = offer.allowed <= 1 && !isnan(offer.low) ? offer : (struct saving_range){0},
        .partial = json_is_true(json_object_get(object, "this_node_only")),
        .user = user >= 0 && user <= UINT32_MAX ? floor(user) : NAN,
    };
}
