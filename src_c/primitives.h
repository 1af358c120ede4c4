/* The vector primitives: one table for each instruction set and precision.
 *
 * Nothing here allocates, starts a thread or checks an index. A `void *` array holds the
 * table's precision. Blocks are row-major and unpadded, `width` numbers to a row. Sums over
 * many rows are returned in double, added to what the output held.
 */
#ifndef DJ_PRIMITIVES_H
#define DJ_PRIMITIVES_H

#include <stddef.h>
#include <stdint.h>

/* Consecutive rows of a CSR matrix. */
typedef struct {
    ptrdiff_t n_rows;
    const int64_t *indptr;
    const void *indices;
    int long_indices; /* int64 if set, else int32 */
    const void *values;
} dj_csr;

/* How a parameter table gives means, which is all that its gradient needs of a family. */
enum { DJ_LINK_CONSTANT, DJ_LINK_EXP, DJ_LINK_SIGMOID };

/* The terms of `table_gradient`. With c = theta[v,l] - mean(theta[v,:]) - shift[l]:
 *   out[v,l] = mass[l] * mean[v,l] + stiffness[v] * ridge * c - copies[v] * prior - counts[v,l]
 * where mean is base[v], exp(base[v] + theta[v,l] - log_norm[l]), or
 * copies[v] * sigmoid(base[v] + theta[v,l]), by link. */
typedef struct {
    int link;
    const void *theta, *counts, *base, *copies, *stiffness;
    const double *mass, *shift, *log_norm;
    double ridge, prior;
} dj_table_terms;

enum { DJ_MOST_PAIRS = 32 };

/* A slice of the L-BFGS state. Pair k of the history starts at k * stride. */
typedef struct {
    ptrdiff_t size, stride;
    int n_pairs;
    void *steps, *changes;
    const void *scaling, *gradient;
} dj_history;

typedef struct {
    /* out = (add ? out : 0) + rows * block */
    void (*sparse_product)(const dj_csr *rows, const void *block, ptrdiff_t width, int add,
                           void *out);
    /* out += transpose(rows) * block */
    void (*sparse_transposed_product)(const dj_csr *rows, const void *block, ptrdiff_t width,
                                      void *out);

    void (*exp)(const void *x, ptrdiff_t n, void *out);
    void (*log)(const void *x, ptrdiff_t n, void *out);

    /* out[i] = logsumexp(scores[i,:]) */
    void (*logsumexp)(const void *scores, ptrdiff_t n, ptrdiff_t width, void *out);
    /* Row i has log joint densities scores[i,:] + bias, and its class owns components
     * first[i] to last[i] - 1. With p the posterior over all components and q over those,
     * scores[i,:] becomes weights[i] * (q - (1 - g) p). sums[0] gains the weighted
     * log p(class | x), sums[1] the weighted log p(x), and sums[2:] the new columns' sums. */
    void (*residuals)(void *scores, ptrdiff_t n, ptrdiff_t width, const double *bias,
                      const int32_t *first, const int32_t *last, const void *weights, double g,
                      double *sums);

    /* sums[l] += sum over v of weights[v] * block[v,l] */
    void (*column_sums)(const void *block, ptrdiff_t n, ptrdiff_t width, const void *weights,
                        double *sums);
    /* DJ_LINK_EXP: total[l] * exp(top[l]) gains the sum of exp(base[v] + theta[v,l]).
     * DJ_LINK_SIGMOID: total[l] gains the sum of copies[v] * (softplus(base[v] + theta[v,l])
     * - softplus(base[v])). Both: sums[l] gains the sum of copies[v] * theta[v,l], and
     * sums[width + l] that of stiffness[v] * theta[v,l]. */
    void (*table_partition)(int link, const void *theta, ptrdiff_t n, ptrdiff_t width,
                            const void *base, const void *copies, const void *stiffness,
                            double *top, double *total, double *sums);
    /* Returns the sum of stiffness[v] * c^2. */
    double (*table_gradient)(const dj_table_terms *terms, ptrdiff_t n, ptrdiff_t width,
                             void *out);

    /* steps[slot] = sum of a[k] steps[k] + scaling * (c * gradient + sum of b[k] changes[k]),
     * and trial = x + steps[slot]. */
    void (*lbfgs_step)(const dj_history *history, const double *a, const double *b, double c,
                       int slot, const void *x, void *trial);
    /* changes[slot] = y = gradient - previous. With g the gradient and P the scaling,
     * dots[4k:4k+4] gains steps[k].g, steps[k].y, changes[k].Pg and changes[k].Py, and the
     * entry after them g.Pg. */
    void (*lbfgs_update)(const dj_history *history, const void *previous, int slot, double *dots);
} dj_primitives;

enum { DJ_BASELINE, DJ_AVX2, DJ_AVX512 };

/* The widest instruction set that this build, processor and operating system all have. */
int dj_best_isa(void);
const dj_primitives *dj_primitives_for(int isa, int is_double);

#endif
