#include "policy/batch.h"

struct menu batch_wave_sizes(struct batch_shape shape)
{
    static const int waves[] = {8, 6, 4, 3, 2, 1};
    int granule = max_int(shape.granule, 1), granules = shape.concurrency / granule;
    struct menu menu = {0};

    for (int i = 0; i < COUNT_OF(waves); i++)
        menu_add(&menu, waves[i] == 1 ? shape.concurrency
                                      : (granules + waves[i] - 1) / waves[i] * granule);
    return menu;
}
