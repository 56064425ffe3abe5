#include "base/random.h"

#include <math.h>

uint64_t random_bits(struct random *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

struct random random_stream(uint64_t seed, uint64_t stream)
{
    struct random random = {seed};

    random.state = random_bits(&random) ^ stream;
    random.state = random_bits(&random);
    return random;
}

double random_uniform(struct random *random)
{
    return ((double)(random_bits(random) >> 12) + 0.5) * 0x1p-52;
}

double random_normal(struct random *random)
{
    double radius = sqrt(-2 * log(random_uniform(random)));

    return radius * cos(2 * M_PI * random_uniform(random));
}

int random_below(struct random *random, int bound)
{
    return (int)(random_bits(random) % (uint64_t)bound);
}

void random_shuffle(struct random *random, void *items, int count, size_t size)
{
    for (int i = count - 1; i > 0; i--) {
        char *a = (char *)items + i * size, *b = (char *)items + random_below(random, i + 1) * size;
        for (size_t byte = 0; byte < size; byte++) {
            char kept = a[byte];
            a[byte] = b[byte];
            b[byte] = kept;
        }
    }
}
