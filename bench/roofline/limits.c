/* The most that one core can read, and multiply and add, with vectors of BYTES bytes. */
#include <stddef.h>

typedef float vec __attribute__((vector_size(BYTES)));
typedef unsigned bits __attribute__((vector_size(BYTES)));

/* Enough independent sums to hide the latency, and few enough to stay in sixteen registers. */
#define SUMS 12
#define EACH(j, count) _Pragma("GCC unroll 16") for (int j = 0; j < (count); j++)

static inline __attribute__((always_inline)) unsigned read_all(const bits *x, size_t n,
                                                               long passes, int streams)
{
    bits seen[8] = {{0}};
    const size_t length = n / streams;
    const int run = 8 / streams;
    for (long pass = 0; pass < passes; pass++) {
        /* Keeps the compiler from reading only once. */
        __asm__ volatile("" ::: "memory");
        for (size_t i = 0; i < length; i += run)
            EACH(j, 8) seen[j] |= x[j / run * length + i + j % run];
    }
    unsigned result = 0;
    EACH(j, 8) EACH(k, BYTES / 4) result |= seen[j][k];
    return result;
}

/* `x` is aligned to a cache line, and `bytes` is a multiple of 512. */
unsigned read_one_stream(const bits *x, size_t bytes, long passes)
{
    return read_all(x, bytes / BYTES, passes, 1);
}

/* Several streams keep more lines in flight, which can be quicker from memory. */
unsigned read_four_streams(const bits *x, size_t bytes, long passes)
{
    return read_all(x, bytes / BYTES, passes, 4);
}

/* Returns the floating-point operations that it did. */
double multiply_add(long steps, float factor, float term, float *result)
{
    vec sums[SUMS];
    EACH(j, SUMS) sums[j] = (vec){0} + (float)j;
    for (long step = 0; step < steps; step++)
        EACH(j, SUMS) sums[j] = sums[j] * factor + term;
    EACH(j, SUMS) EACH(k, BYTES / 4) *result += sums[j][k];
    return 2.0 * steps * SUMS * (BYTES / 4);
}
