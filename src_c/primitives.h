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

/* Held probabilities stay above this, so that they have a logarithm. */
#define DJ_LEAST_HELD 1e-13

/* What `sweep` reads and changes. Row i has scores rows[i,:] * theta + intercepts, less
 * margins[classes[i]] at its own class, and holds the probabilities held[i,:]. When those fall by
 * d, theta[v,:] gains rows[i,v] * weights[i] * d * response[v,:], and the intercepts gain
 * weights[i] * d * intercept_response. */
typedef struct {
    dj_csr rows; /* with int32 indices, distinct within a row */
    ptrdiff_t width;
    void *theta, *intercepts, *held, *gains;
    const void *response, *intercept_response, *margins, *weights, *reach;
    const int32_t *classes;
} dj_sweep;

/* Rows of a multinomial's table. With m the `log_masses`, row v has the cost
 *   totals[v] * logsumexp(theta[v,:] + m) - counts[v,:] . theta[v,:]
 *   + ridge * stiffness[v] * |theta[v,:] - mean(theta[v,:])|^2 / 2.
 * Between a step and a settling, `counts` holds the counts less theta / response, which a sweep
 * does not change. */
typedef struct {
    ptrdiff_t n, width;
    void *theta, *response, *counts;
    const void *totals, *base, *copies, *stiffness;
    const double *log_masses;
    double ridge;
} dj_words;

/* The numbers of scratch space that those primitives need, for each column and for one more. */
enum { DJ_SCRATCH = 128 };

/* The doubles in the widest vector, and the letters in a batch of `chain_backward`. */
enum { DJ_MOST_LANES = 8, DJ_CHAIN_BATCH = 32 };

/* A hidden Markov chain. Rows are padded with zeros to `stride`, a multiple of DJ_MOST_LANES,
 * and the two square matrices have that many rows. `emissions` has a row for each letter.
 * With no probability below 1e-100, nothing that matters underflows. */
typedef struct {
    ptrdiff_t n_states, stride;
    const double *transitions, *transposed, *emissions;
} dj_chain;

/* A profile HMM, as planes of `stride` numbers. Each plane is indexed by node, from -1 to
 * DJ_MOST_LANES past the last. Plane 3 * s + t of `transitions` leads from state s to state t,
 * in the order match, insert, delete. `odds` has a plane for each letter. */
typedef struct {
    ptrdiff_t stride;
    const double *transitions, *odds;
} dj_profile;

/* The cells of nodes `first` to `last` on an anti-diagonal of the alignment table, along which
 * letters consumed plus node is constant. The last letter that node k's cell has consumed has
 * its plane of odds at offset letters[k]. Cells are stored as four planes: the three states'
 * mantissas, and an exponent that they share. If `plain` is set, every exponent is taken as 0. */
typedef struct {
    ptrdiff_t first, last;
    const int64_t *letters;
    int plain;
} dj_diagonal;

/* The exponent of a cell that no path reaches. */
#define DJ_UNREACHED -1e15

/* Rows of real numbers, and what standardises them: z = (x - centre) * scale, kept within
 * `farthest` of zero. */
typedef struct {
    ptrdiff_t n_rows, width;
    const void *values;
    int single; /* float if set, else double, whatever the table's precision */
    int gaps;   /* whether NaN is a missing value */
    const double *centre, *scale;
    double farthest;
} dj_reals;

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
    /* out[v,l] = block[v,l] + terms[v] */
    void (*add_to_rows)(const void *block, ptrdiff_t n, ptrdiff_t width, const void *terms,
                        void *out);
    /* out[v] = sum over l of block[v,l] */
    void (*row_sums)(const void *block, ptrdiff_t n, ptrdiff_t width, void *out);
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

    /* Visits n rows in the given order. Each one's held probabilities move to about the p that is
     * the softmax of its scores plus reach[i] * (held - p), and theta follows. gains[i] becomes
     * weights[i] * reach[i] * |held - p|^2. */
    void (*sweep)(const dj_sweep *state, const int32_t *order, ptrdiff_t n, void *scratch);
    /* Takes a damped diagonal Newton step on each row's cost, and sets `response` to the inverse of
     * that diagonal at the new theta. */
    void (*words_step)(const dj_words *words, void *scratch);
    /* Shifts each row until the sum of exp(base[v] + theta[v,:] + m) is totals[v]. With a those
     * terms, each of five rows of `sums` gains a sum over v: of a, of how fast a falls with m,
     * of copies[v] * theta, of stiffness[v] * theta, and of stiffness[v] * (theta - mean)^2. */
    void (*words_settle)(const dj_words *words, void *scratch, double *sums);

    /* Row i's features go to out + i * stride: z; its squares; with `gaps`, 1 for each observed
     * value; and a last 1. A missing value's features are zero. */
    void (*normal_features)(const dj_reals *rows, void *out, ptrdiff_t stride);
    /* The numbers in a vector. The next three take a `width` that is a multiple of it, and the
     * rows of their blocks and results are `stride` apart. */
    ptrdiff_t lanes;
    /* out = rows * block */
    void (*dense_product)(const dj_dense *rows, const void *block, ptrdiff_t width,
                          ptrdiff_t stride, void *out);
    /* sums += transpose(rows) * block */
    void (*dense_transposed_product)(const dj_dense *rows, const void *block, ptrdiff_t width,
                                     ptrdiff_t stride, double *sums);
    /* scores[i,:] becomes weights[i] times its softmax. Returns the weighted sum of the rows'
     * logsumexp. */
    double (*responsibilities)(void *scores, ptrdiff_t n, ptrdiff_t width, ptrdiff_t stride,
                               const double *weights);

    /* The rest are in the tables for double only. */

    /* `ahead` is the state's distribution before a letter, and moves on by n letters. Letter t's
     * forward row goes to rows + t * step. Returns e, where the true `ahead` is 2^e times it. */
    double (*chain_forward)(const dj_chain *chain, const int32_t *letters, ptrdiff_t n,
                            double *ahead, double *rows, ptrdiff_t step);
    /* Turns n forward rows into posteriors. `behind` is proportional to the probability of the
     * later letters given the next state, and moves back by n letters; `last` says that there
     * are none. `emitted` gains the weighted counts of letters by state, and `pairs` those of
     * transitions, divided by their probabilities. `scratch` has 2 * DJ_CHAIN_BATCH + 2 rows. */
    void (*chain_backward)(const dj_chain *chain, const int32_t *letters, ptrdiff_t n, int last,
                           double weight, double *behind, double *rows, double *scratch,
                           double *pairs, double *emitted);

    /* A diagonal's forward cells, from those of the two before it. */
    void (*profile_forward)(const dj_profile *profile, const dj_diagonal *diagonal,
                            const double *far, const double *near, double *out);
    /* Its backward cells, from the two after it; a match's includes its own letter's odds.
     * With each path weighted by its odds times factor / 2^exponent, `emitted` gains the counts
     * of matched letters, and `pairs` those of transitions, divided by their probabilities. */
    void (*profile_backward)(const dj_profile *profile, const dj_diagonal *diagonal,
                             const double *far, const double *near, double *out,
                             const double *forward, double factor, double exponent,
                             double *pairs, double *emitted);
} dj_primitives;

enum { DJ_BASELINE, DJ_AVX2, DJ_AVX512 };

/* The widest instruction set that this build, processor and operating system all have. */
int dj_best_isa(void);
const dj_primitives *dj_primitives_for(int isa, int is_double);

#endif
