/* The two passes over the parameters that one L-BFGS iteration needs. The two-loop recursion
 * itself runs on the dot products, so the history is read twice and not four times. */

/* Vectors summed in the working precision before the sum moves to double. */
#define LBFGS_BATCH 512

INLINE void step_lanes(const dj_lbfgs_history *h, const vec *a, const vec *b, real c, int slot,
                       const real *x, real *trial, ptrdiff_t i, ptrdiff_t n)
{
    real *steps = (real *)h->steps + i;
    const real *grad_diffs = (const real *)h->grad_diffs + i;
    vec unscaled = {0}, scaled = c * load((const real *)h->gradient + i, n);
    for (int k = 0; k < h->n_pairs; k++) {
        unscaled += a[k] * load(steps + k * h->stride, n);
        scaled += b[k] * load(grad_diffs + k * h->stride, n);
    }
    vec step = unscaled + scaled * load((const real *)h->scaling + i, n);
    store(steps + slot * h->stride, n, step);
    store(trial + i, n, load(x + i, n) + step);
}

static void lbfgs_step(const dj_lbfgs_history *history, const double *a, const double *b, double c,
                       int slot, const void *x, void *trial)
{
    const dj_lbfgs_history h = *history;
    vec vec_a[DJ_MAX_PAIRS], vec_b[DJ_MAX_PAIRS];
    for (int k = 0; k < h.n_pairs; k++)
        vec_a[k] = splat(a[k]), vec_b[k] = splat(b[k]);
    ptrdiff_t i = 0;
    for (; i + LANES <= h.size; i += LANES)
        step_lanes(&h, vec_a, vec_b, c, slot, x, trial, i, LANES);
    if (i < h.size)
        step_lanes(&h, vec_a, vec_b, c, slot, x, trial, i, h.size - i);
}

/* Handles `vectors` vectors of n lanes each, from entry i. */
INLINE void update_batch(const dj_lbfgs_history *h, const real *previous, int slot, double *dots,
                         ptrdiff_t i, ptrdiff_t vectors, ptrdiff_t n)
{
    vec sums[4 * DJ_MAX_PAIRS + 1];
    const int last = 4 * h->n_pairs;
    for (int k = 0; k <= last; k++)
        sums[k] = splat(0);
    for (; vectors > 0; vectors--, i += LANES) {
        const real *steps = (const real *)h->steps + i;
        real *grad_diffs = (real *)h->grad_diffs + i;
        vec g = load((const real *)h->gradient + i, n), y = g - load(previous + i, n);
        vec scaling = load((const real *)h->scaling + i, n), pg = scaling * g, py = scaling * y;
        store(grad_diffs + slot * h->stride, n, y);
        sums[last] += g * pg;
        for (int k = 0; k < h->n_pairs; k++) {
            vec step = load(steps + k * h->stride, n);
            vec grad_diff = load(grad_diffs + k * h->stride, n);
            sums[4 * k] += step * g;
            sums[4 * k + 1] += step * y;
            sums[4 * k + 2] += grad_diff * pg;
            sums[4 * k + 3] += grad_diff * py;
        }
    }
    for (int k = 0; k <= last; k++)
        dots[k] += sum_in_double(sums[k]);
}

static void lbfgs_update(const dj_lbfgs_history *history, const void *previous, int slot,
                         double *dots)
{
    const dj_lbfgs_history h = *history;
    ptrdiff_t n_vectors = h.size / LANES, tail = h.size % LANES;
    for (ptrdiff_t done = 0; done < n_vectors; done += LBFGS_BATCH)
        update_batch(&h, previous, slot, dots, done * LANES,
                     min_size(LBFGS_BATCH, n_vectors - done), LANES);
    if (tail)
        update_batch(&h, previous, slot, dots, n_vectors * LANES, 1, tail);
}
