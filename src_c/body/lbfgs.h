/* The two passes over the parameters that one L-BFGS iteration needs. The two-loop recursion
 * itself runs on the dot products, so the history is read twice and not four times. */

/* Vectors summed in the working precision before the sum moves to double. */
#define RUN 512

INLINE void step_lanes(const dj_history *h, const vec *a, const vec *b, real c, int slot,
                       const real *x, real *trial, ptrdiff_t i, ptrdiff_t n)
{
    real *steps = (real *)h->steps + i;
    const real *changes = (const real *)h->changes + i;
    vec plain = {0}, scaled = c * load((const real *)h->gradient + i, n);
    for (int k = 0; k < h->n_pairs; k++) {
        plain += a[k] * load(steps + k * h->stride, n);
        scaled += b[k] * load(changes + k * h->stride, n);
    }
    vec step = plain + scaled * load((const real *)h->scaling + i, n);
    store(steps + slot * h->stride, n, step);
    store(trial + i, n, load(x + i, n) + step);
}

static void lbfgs_step(const dj_history *history, const double *a, const double *b, double c,
                       int slot, const void *x, void *trial)
{
    const dj_history h = *history;
    vec wide_a[DJ_MOST_PAIRS], wide_b[DJ_MOST_PAIRS];
    for (int k = 0; k < h.n_pairs; k++)
        wide_a[k] = splat(a[k]), wide_b[k] = splat(b[k]);
    ptrdiff_t i = 0;
    for (; i + LANES <= h.size; i += LANES)
        step_lanes(&h, wide_a, wide_b, c, slot, x, trial, i, LANES);
    if (i < h.size)
        step_lanes(&h, wide_a, wide_b, c, slot, x, trial, i, h.size - i);
}

/* Handles `vectors` vectors of n lanes each, from entry i. */
INLINE void update_run(const dj_history *h, const real *previous, int slot, double *dots,
                       ptrdiff_t i, ptrdiff_t vectors, ptrdiff_t n)
{
    vec sums[4 * DJ_MOST_PAIRS + 1];
    const int last = 4 * h->n_pairs;
    for (int k = 0; k <= last; k++)
        sums[k] = splat(0);
    for (; vectors > 0; vectors--, i += LANES) {
        const real *steps = (const real *)h->steps + i;
        real *changes = (real *)h->changes + i;
        vec g = load((const real *)h->gradient + i, n), y = g - load(previous + i, n);
        vec scaling = load((const real *)h->scaling + i, n), pg = scaling * g, py = scaling * y;
        store(changes + slot * h->stride, n, y);
        sums[last] += g * pg;
        for (int k = 0; k < h->n_pairs; k++) {
            vec step = load(steps + k * h->stride, n), change = load(changes + k * h->stride, n);
            sums[4 * k] += step * g;
            sums[4 * k + 1] += step * y;
            sums[4 * k + 2] += change * pg;
            sums[4 * k + 3] += change * py;
        }
    }
    for (int k = 0; k <= last; k++)
        dots[k] += lane_sum(sums[k]);
}

static void lbfgs_update(const dj_history *history, const void *previous, int slot, double *dots)
{
    const dj_history h = *history;
    ptrdiff_t whole = h.size / LANES, tail = h.size % LANES;
    for (ptrdiff_t done = 0; done < whole; done += RUN)
        update_run(&h, previous, slot, dots, done * LANES, smaller(RUN, whole - done), LANES);
    if (tail)
        update_run(&h, previous, slot, dots, whole * LANES, 1, tail);
}
