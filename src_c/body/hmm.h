/* Forward and backward passes of an HMM with dense transitions, a state in each lane. */

/* A row is rescaled only when its sum falls below this. The branch is rarely taken, so the next
 * letter need not wait for the sum. */
#define RESCALE_BELOW 0x1p-128

#define AT(p, j) ((p) + (j) * LANES)

/* out = x * matrix, for `count` vectors of columns. With few vectors each sum is split in parts,
 * to hide the adder's latency. */
INLINE void vecmat_panel(const real *x, ptrdiff_t n, const real *matrix, ptrdiff_t stride,
                         const int count, real *out)
{
    const int parts = count > 4 ? 1 : count > 2 || LANES == 2 ? 2 : 4;
    vec sums[8] = {{0}};
    for (ptrdiff_t i = 0; i < n; i += parts) {
        EACH(s, parts * count) {
            ptrdiff_t row = i + s / count;
            sums[s] += x[row] * load(AT(matrix + row * stride, s % count), LANES);
        }
    }
    EACH(j, count) {
        vec sum = parts > 1 ? sums[j] + sums[count + j] : sums[j];
        if (parts > 2)
            sum += sums[2 * count + j] + sums[3 * count + j];
        store(AT(out, j), LANES, sum);
    }
}

INLINE void vecmat(const real *x, const real *matrix, ptrdiff_t stride, ptrdiff_t vectors,
                   real *out)
{
    ptrdiff_t j = 0, n = vectors * LANES;
    for (; j + 8 <= vectors; j += 8)
        vecmat_panel(x, n, AT(matrix, j), stride, 8, AT(out, j));
    if (vectors & 4)
        vecmat_panel(x, n, AT(matrix, j), stride, 4, AT(out, j)), j += 4;
    if (vectors & 2)
        vecmat_panel(x, n, AT(matrix, j), stride, 2, AT(out, j)), j += 2;
    if (vectors & 1)
        vecmat_panel(x, n, AT(matrix, j), stride, 1, AT(out, j));
}

/* out = x * emission / 2^e. Returns e. */
INLINE int multiply_and_rescale(const real *x, const real *emission, ptrdiff_t vectors, real *out)
{
    vec total = {0};
    for (ptrdiff_t j = 0; j < vectors; j++) {
        vec v = load(AT(x, j), LANES) * load(AT(emission, j), LANES);
        store(AT(out, j), LANES, v);
        total += v;
    }
    double sum = sum_in_double(total);
    if (__builtin_expect(sum >= RESCALE_BELOW, 1))
        return 0;
    vec exponent = exponent_of(splat(sum));
    for (ptrdiff_t j = 0; j < vectors; j++)
        store(AT(out, j), LANES, load(AT(out, j), LANES) * power_of_two(-exponent));
    return (int)exponent[0];
}

INLINE double forward_sized(const dj_hmm *hmm, const int32_t *letters, ptrdiff_t n,
                            real *restrict predicted, real *restrict rows, ptrdiff_t step,
                            const ptrdiff_t vectors)
{
    const real *transitions = hmm->transitions, *emissions = hmm->emissions;
    ptrdiff_t stride = hmm->stride;
    int64_t exponent = 0;
    for (ptrdiff_t t = 0; t < n; t++, rows += step) {
        exponent += multiply_and_rescale(predicted, emissions + letters[t] * stride, vectors, rows);
        vecmat(rows, transitions, stride, vectors, predicted);
    }
    return (double)exponent;
}

/* out += transpose(left) * right, for four rows and `count` vectors of out. */
INLINE void add_outer(const real *left, const real *right, ptrdiff_t n, ptrdiff_t stride,
                      const int count, real *out)
{
    vec sums[8] = {{0}};
    for (ptrdiff_t t = 0; t < n; t++, left += stride, right += stride) {
        EACH(s, 4 * count)
            sums[s] += left[s / count] * load(AT(right, s % count), LANES);
    }
    EACH(s, 4 * count) {
        real *p = AT(out + s / count * stride, s % count);
        store(p, LANES, load(p, LANES) + sums[s]);
    }
}

INLINE void backward_sized(const dj_hmm *hmm, const int32_t *letters, ptrdiff_t n, int is_last,
                           double weight, real *restrict backward, real *restrict rows,
                           real *restrict scratch, real *restrict transition_counts,
                           real *restrict emission_counts, const ptrdiff_t vectors)
{
    const real *transposed = hmm->transposed, *emissions = hmm->emissions;
    ptrdiff_t stride = hmm->stride;
    real *beta = scratch, *alphas = beta + stride, *next = alphas + DJ_HMM_BATCH * stride;
    for (ptrdiff_t stop = n; stop > 0; stop -= DJ_HMM_BATCH, is_last = 0) {
        ptrdiff_t size = min_size(stop, DJ_HMM_BATCH), first = stop - size;
        memcpy(next + size * stride, backward, vectors * sizeof(vec));
        for (ptrdiff_t t = size - 1; t >= 0; t--) {
            ptrdiff_t letter = letters[first + t] * stride;
            real *row = rows + (first + t) * stride;
            vecmat(next + (t + 1) * stride, transposed, stride, vectors, beta);
            multiply_and_rescale(beta, emissions + letter, vectors, next + t * stride);
            vec total = {0};
            for (ptrdiff_t j = 0; j < vectors; j++)
                total += load(AT(row, j), LANES) * load(AT(beta, j), LANES);
            real scale = 1 / sum_in_double(total);
            for (ptrdiff_t j = 0; j < vectors; j++) {
                vec alpha = load(AT(row, j), LANES) * scale;
                vec posterior = alpha * load(AT(beta, j), LANES);
                real *count = AT(emission_counts + letter, j);
                store(AT(alphas + t * stride, j), LANES, alpha * weight);
                store(AT(row, j), LANES, posterior);
                store(count, LANES, load(count, LANES) + posterior * weight);
            }
        }
        memcpy(backward, next, vectors * sizeof(vec));
        for (ptrdiff_t i = 0; i < hmm->n_states; i += 4) {
            real *out = transition_counts + i * stride;
            ptrdiff_t j = 0;
            for (; j + 2 <= vectors; j += 2)
                add_outer(alphas + i, AT(next + stride, j), size - is_last, stride, 2, AT(out, j));
            if (j < vectors)
                add_outer(alphas + i, AT(next + stride, j), size - is_last, stride, 1, AT(out, j));
        }
    }
}

/* Small models get code for their own size, with no loop over vectors. */
#define STATE_VECTORS ((hmm->n_states + LANES - 1) / LANES)
#define BY_SIZE(call, ...)                       \
    (STATE_VECTORS == 1   ? call(__VA_ARGS__, 1) \
     : STATE_VECTORS == 2 ? call(__VA_ARGS__, 2) \
     : STATE_VECTORS == 4 ? call(__VA_ARGS__, 4) \
                          : call(__VA_ARGS__, STATE_VECTORS))

static double hmm_forward(const dj_hmm *hmm, const int32_t *letters, ptrdiff_t n, double *predicted,
                          double *rows, ptrdiff_t step)
{
    return BY_SIZE(forward_sized, hmm, letters, n, predicted, rows, step);
}

static void hmm_backward(const dj_hmm *hmm, const int32_t *letters, ptrdiff_t n, int is_last,
                         double weight, double *backward, double *rows, double *scratch,
                         double *transition_counts, double *emission_counts)
{
    BY_SIZE(backward_sized, hmm, letters, n, is_last, weight, backward, rows, scratch,
            transition_counts, emission_counts);
}

#undef AT
