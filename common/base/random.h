/* Seeded pseudo-random numbers (SplitMix64), identical on every machine. They are not cryptographically secure. */
#pragma once

#include <stdint.h>

/* Returns the state after `draws` calls of random_next, in constant time. */
static inline uint64_t random_skip(uint64_t state, uint64_t draws)
{
    return state + draws * UINT64_C(0x9e3779b97f4a7c15);
}

/* Advances the state, and returns 64 random bits. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state = random_skip(*state, 1);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* Returns a number that is uniformly distributed in [0, 1). */
static inline double random_next_uniform(uint64_t *state)
{
    return (double)(int64_t)(random_next(state) >> 11) * 0x1p-53;
}
