/* The vector primitives: one table for each instruction set and precision.
 *
 * Nothing here allocates, starts a thread or checks an index. A `void *` array holds the
 * table's precision. Blocks are row-major and unpadded, `width` numbers to a row. Sums over
 * many rows are returned in double, added to the output's contents.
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

/* The inverse link from a table's parameters to its means. */
enum { DJ_LINK_CONSTANT, DJ_LINK_EXP, DJ_LINK_SIGMOID };

/* The terms of `table_gradient`. With c = theta[v,l] - mean(theta[v,:]) - shift[l]:
 *   out[v,l] = weight_sum[l] * mean[v,l] + penalty_factor[v] * ridge * c
 *              - group_sizes[v] * prior - counts[v,l]
 * where mean is pooled[v], exp(pooled[v] + theta[v,l] - log_norm[l]), or
 * group_sizes[v] * sigmoid(pooled[v] + theta[v,l]), by link. */
typedef struct {
    int link;
    const void *theta, *counts, *pooled, *group_sizes, *penalty_factor;
    const double *weight_sum, *shift, *log_norm;
    double ridge, prior;
} dj_table_terms;

enum { DJ_MAX_PAIRS = 32 };

/* A slice of the L-BFGS state. Pair k of the history starts at k * stride. */
typedef struct {
    ptrdiff_t size, stride;
    int n_pairs;
    void *steps, *grad_diffs;
    const void *scaling, *gradient;
} dj_lbfgs_history;

/* Dual variables stay above this, so that they have a logarithm. */
#define DJ_MIN_DUAL 1e-13

/* The state of dual coordinate descent. Row i has scores rows[i,:] * theta + intercepts, less
 * margins[classes[i]] at its own class. Its dual variables, dual[i,:], are probabilities. When
 * they fall by d, with w = sample_weight[i]:
 *   theta[v,:] += rows[i,v] * w * d * inv_hessian_diag[v,:]
 *   intercepts += w * d * intercept_inv_hessian */
typedef struct {
    dj_csr rows; /* with int32 indices, distinct within a row */
    ptrdiff_t width;
    void *theta, *intercepts, *dual, *progress;
    const void *inv_hessian_diag, *intercept_inv_hessian, *margins, *sample_weight, *dual_curvature;
    const int32_t *classes;
} dj_dual_cd;

/* Rows of a multinomial's table. With m the logs of the Lagrange multipliers that normalise the
 * components, row v has the cost
 *   totals[v] * logsumexp(theta[v,:] + m) - counts[v,:] . theta[v,:]
 *   + ridge * penalty_factor[v] * |theta[v,:] - mean(theta[v,:])|^2 / 2.
 * From a Newton step until the next normalisation, `counts` holds the counts less
 * theta / inv_hessian_diag, which an epoch does not change. */
typedef struct {
    ptrdiff_t n, width;
    void *theta, *inv_hessian_diag, *counts;
    const void *totals, *pooled, *group_sizes, *penalty_factor;
    const double *log_multipliers;
    double ridge;
} dj_multinomial;

/* The primitives that take those two need DJ_SCRATCH * (width + 1) numbers of scratch space. */
enum { DJ_SCRATCH = 128 };

/* The most labels in a block, and how many entries ahead its table is prefetched. */
enum { DJ_HINGE_LANES = 64, DJ_HINGE_AHEAD = 16 };

/* Bit l says whether a row has label l of the block, and whether its dual variable is above 0. */
typedef struct {
    uint64_t positive, active;
} dj_hinge_record;

/* The state of dual coordinate descent on the squared hinge, for a block of labels. Row i's score
 * for label l is intercepts[l] + sum over v of rows[i,v] * table[row_of_column[v],l]. An entry of
 * the table that is -0.0 is fixed at zero. Rows are visited in runs of consecutive ones, and the
 * non-zero dual variables of run r lie end to end from dual[starts[r]]. */
typedef struct {
    dj_csr rows;
    int is_double; /* of the rows' values; all else is float */
    ptrdiff_t width; /* 1, 4, 8, 16, 32, 48 or 64 */
    ptrdiff_t run_length;
    const int32_t *row_of_column; /* NULL if each column has its own row */
    float *table, *intercepts; /* at least 16 intercepts; -2 where a lane has no label */
    /* The square of the constant feature whose weights are the intercepts. */
    float intercept_gram;
    /* For each row: its C, where 0 skips it, and its squared norm with that feature. */
    const float *costs;
    dj_hinge_record *records;
    int64_t *starts;
    const float *dual;
    float *new_dual;
    ptrdiff_t capacity; /* of new_dual */
    /* Scratch for the entries of the longest run; the first has DJ_HINGE_AHEAD more. */
    int32_t *table_rows;
    float *run_values;
} dj_hinge;

/* The doubles in the widest vector, and the letters whose transitions `hmm_backward` counts in
 * one matrix product. */
enum { DJ_MAX_LANES = 8, DJ_HMM_BATCH = 32 };

/* An HMM. Rows are padded with zeros to `stride`, a multiple of DJ_MAX_LANES, and the two square
 * matrices have that many rows. `emissions` has a row for each letter. With no probability below
 * 1e-100, nothing that matters underflows. */
typedef struct {
    ptrdiff_t n_states, stride;
    const double *transitions, *transposed, *emissions;
} dj_hmm;

/* A profile HMM, as planes of `stride` numbers. Each plane is indexed by node, from -1 to
 * DJ_MAX_LANES past the last. Plane 3 * s + t of `transitions` leads from state s to state t,
 * in the order match, insert, delete. `odds` has a plane for each letter. */
typedef struct {
    ptrdiff_t stride;
    const double *transitions, *odds;
} dj_profile;

/* The cells of nodes `first` to `last` on an anti-diagonal of the alignment table, along which
 * letters consumed plus node is constant. The last letter that node k's cell has consumed has
 * its plane of odds at offset letters[k]. Cells are stored as four planes: the three states'
 * mantissas, and an exponent that they share. If `unscaled`, every exponent is taken as 0. */
typedef struct {
    ptrdiff_t first, last;
    const int64_t *letters;
    int unscaled;
} dj_diagonal;

/* The exponent of a cell whose probability is zero. */
#define DJ_ZERO_EXPONENT -1e15

/* Rows of real numbers, to be standardised: z = clip((x - center) * scale, -max_z, max_z). */
typedef struct {
    ptrdiff_t n_rows, width;
    const void *values;
    int is_float;    /* float if set, else double, whatever the table's precision */
    int has_missing; /* whether NaN is a missing value */
    const double *center, *scale;
    double max_z;
} dj_gaussian_rows;

/* A dense matrix whose rows are `stride` apart. */
typedef struct {
    ptrdiff_t n_rows, n_columns, stride;
    const void *values;
} dj_dense;

typedef struct {
    /* out = (add ? out : 0) + rows * block */
    void (*sparse_product)(const dj_csr *rows, const void *block, ptrdiff_t width, int add,
                           void *out);
    /* out += transpose(rows) * block */
    void (*sparse_transposed_product)(const dj_csr *rows, const void *block, ptrdiff_t width,
                                      void *out);
    /* out[l] += sum over e of values[e] * rows[e][l]. The rows are floats in either precision. */
    void (*add_float_rows)(const float *const *rows, const void *values, ptrdiff_t n,
                           ptrdiff_t width, void *out);

    /* out[i] = exp(x[i]), and out[i] = log(x[i]) */
    void (*exp)(const void *x, ptrdiff_t n, void *out);
    void (*log)(const void *x, ptrdiff_t n, void *out);

    /* out[i] = logsumexp(scores[i,:]) */
    void (*logsumexp)(const void *scores, ptrdiff_t n, ptrdiff_t width, void *out);
    /* Row i has log joint densities scores[i,:] + bias, and its class has components first[i] to
     * last[i] - 1. With p the posterior over all components and q over those:
     *   scores[i,:] = sample_weight[i] * (q - (1 - g) p)
     * `sums` gains the weighted log p(class | x), the weighted log p(x), and the columns' sums. */
    void (*residuals)(void *scores, ptrdiff_t n, ptrdiff_t width, const double *bias,
                      const int32_t *first, const int32_t *last, const void *sample_weight,
                      double g, double *sums);

    /* sums[l] += sum over v of weights[v] * block[v,l] */
    void (*column_sums)(const void *block, ptrdiff_t n, ptrdiff_t width, const void *weights,
                        double *sums);
    /* out[v,l] = block[v,l] + terms[v] */
    void (*add_to_rows)(const void *block, ptrdiff_t n, ptrdiff_t width, const void *terms,
                        void *out);
    /* out[v] = sum over l of block[v,l] */
    void (*row_sums)(const void *block, ptrdiff_t n, ptrdiff_t width, void *out);
    /* The log-partition function and two sums over v. With x = pooled[v] + theta[v,l]:
     *   total[l] * exp(offset[l]) += exp(x), for DJ_LINK_EXP
     *   total[l] += group_sizes[v] * (softplus(x) - softplus(pooled[v])), for DJ_LINK_SIGMOID
     *   sums[l] += group_sizes[v] * theta[v,l]
     *   sums[width + l] += penalty_factor[v] * theta[v,l] */
    void (*table_partition)(int link, const void *theta, ptrdiff_t n, ptrdiff_t width,
                            const void *pooled, const void *group_sizes, const void *penalty_factor,
                            double *offset, double *total, double *sums);
    /* Writes `out` as dj_table_terms defines it. Returns the sum of penalty_factor[v] * c^2. */
    double (*table_gradient)(const dj_table_terms *terms, ptrdiff_t n, ptrdiff_t width,
                             void *out);

    /* steps[slot] = sum of a[k] steps[k] + scaling * (c * gradient + sum of b[k] grad_diffs[k]),
     * and trial = x + steps[slot]. */
    void (*lbfgs_step)(const dj_lbfgs_history *history, const double *a, const double *b, double c,
                       int slot, const void *x, void *trial);
    /* grad_diffs[slot] = y = gradient - previous. With g the gradient and P the scaling,
     * dots[4k:4k+4] gains steps[k].g, steps[k].y, grad_diffs[k].Pg and grad_diffs[k].Py, and the
     * entry after them g.Pg. */
    void (*lbfgs_update)(const dj_lbfgs_history *history, const void *previous, int slot,
                         double *dots);

    /* Visits n rows in the given order. Each solves approximately for p, which replaces `dual`:
     *   p = softmax(scores + dual_curvature[i] * (dual - p))
     *   progress[i] = sample_weight[i] * dual_curvature[i] * |dual - p|^2 */
    void (*dual_cd_epoch)(const dj_dual_cd *state, const int32_t *order, ptrdiff_t n,
                          void *scratch);
    /* Takes a damped diagonal Newton step on each row's cost, and sets `inv_hessian_diag` at the
     * new theta. */
    void (*multinomial_newton_step)(const dj_multinomial *table, void *scratch);
    /* Shifts each row until a = exp(pooled[v] + theta[v,:] + m) sums to totals[v]. Each of five
     * rows of `sums` gains a sum over v: of a, of how fast a falls with m, of group_sizes[v] *
     * theta, of penalty_factor[v] * theta, and of penalty_factor[v] * (theta - mean)^2. */
    void (*multinomial_normalize)(const dj_multinomial *table, void *scratch, double *sums);

    /* Row i's features go to out + i * stride: z; z^2; with `has_missing`, 1 for each observed
     * value; and a last 1. A missing value's features are zero. */
    void (*gaussian_features)(const dj_gaussian_rows *rows, void *out, ptrdiff_t stride);
    /* The numbers in a vector. The next three take a `width` that is a multiple of it, and the
     * rows of their blocks and results are `stride` apart. */
    ptrdiff_t lanes;
    /* out = rows * block */
    void (*dense_product)(const dj_dense *rows, const void *block, ptrdiff_t width,
                          ptrdiff_t stride, void *out);
    /* sums += transpose(rows) * block */
    void (*dense_transposed_product)(const dj_dense *rows, const void *block, ptrdiff_t width,
                                     ptrdiff_t stride, double *sums);
    /* scores[i,:] = sample_weight[i] * softmax(scores[i,:]). Returns the weighted sum of the
     * rows' logsumexp. */
    double (*responsibilities)(void *scores, ptrdiff_t n, ptrdiff_t width, ptrdiff_t stride,
                               const double *sample_weight);

    /* In the tables for float only. Visits n runs in the given order, and takes LIBLINEAR's step
     * for each row and label. Each run's dual variables move to new_dual + *n_written, which grows.
     * `sums` gains the loss and the duality gap that each row had when it was visited. Returns the
     * number of runs done, which is below n if `new_dual` might not hold the next. */
    ptrdiff_t (*hinge_epoch)(const dj_hinge *state, const int32_t *order, ptrdiff_t n, double *sums,
                             int64_t *n_written);

    /* The rest are in the tables for double only. */

    /* For letter t of n: rows[t * step:] = alpha = predicted * emissions[letter,:], and then
     * predicted = alpha * transitions. Returns e, where the true `predicted` is 2^e times it. */
    double (*hmm_forward)(const dj_hmm *hmm, const int32_t *letters, ptrdiff_t n, double *predicted,
                          double *rows, ptrdiff_t step);
    /* Turns n forward rows into posteriors, alpha * beta normalised, from the last to the first:
     * beta = transitions * backward, and then backward = beta * emissions[letter,:], up to a
     * factor. `is_last` says that no letters follow. `emission_counts` gains weight * posterior,
     * and `transition_counts` the weighted expected counts over the transitions' probabilities.
     * `scratch` has 2 * DJ_HMM_BATCH + 2 rows. */
    void (*hmm_backward)(const dj_hmm *hmm, const int32_t *letters, ptrdiff_t n, int is_last,
                         double weight, double *backward, double *rows, double *scratch,
                         double *transition_counts, double *emission_counts);

    /* A diagonal's forward cells, from the two diagonals before it: f[t] = sum over s of f[s] *
     * transitions[s,t], at the cell that leads to state t, times the letter's odds for a match. */
    void (*profile_forward)(const dj_profile *profile, const dj_diagonal *diagonal,
                            const double *two_back, const double *one_back, double *out);
    /* Its backward cells, from the two after it: b[s] = sum over t of transitions[s,t] * b[t],
     * times its own letter's odds for a match. With each path weighted by its odds times factor
     * / 2^exponent, `emission_counts` gains the counts of matched letters, and
     * `transition_counts` those of transitions, over their probabilities. */
    void (*profile_backward)(const dj_profile *profile, const dj_diagonal *diagonal,
                             const double *two_back, const double *one_back, double *out,
                             const double *forward, double factor, double exponent,
                             double *transition_counts, double *emission_counts);
} dj_primitives;

enum { DJ_BASELINE, DJ_AVX2, DJ_AVX512 };

/* The widest instruction set that this build, processor and operating system all have. */
int dj_best_isa(void);
const dj_primitives *dj_primitives_for(int isa, int is_double);

#endif
