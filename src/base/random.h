/* Seeded random numbers (SplitMix64). Equal seeds give equal sequences. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct random {
    uint64_t state;
};

/* One of many unrelated sequences under the same seed. */
struct random random_stream(uint64_t seed, uint64_t stream);

uint64_t random_bits(struct random *random);
double random_uniform(struct random *random); /* in (0, 1) */
double random_normal(struct random *random);  /* mean 0, deviation 1 */
int random_below(struct random *random, int bound);

void random_shuffle(struct random *random, void *items, int count, size_t size);
#define SHUFFLE(random, items, count) random_shuffle(random, items, count, sizeof *(items))
