/* The recursions of a hidden Markov chain with dense transitions, a state in each lane. */

/* A row is scaled up only when it has shrunk this far. The test is a branch that is rarely
 * taken, so the next letter need not wait for the sum. */
#define SHRUNK 0x1p-128
/* The backward pass counts transitions for this many letters at once, as a matrix product. */
#define BATCH DJ_CHAIN_BATCH

#define AT(p, j) ((p) + (j) * LANES)

/* out = x * matrix, for `count` vectors of columns. A narrow tile splits each sum in parts,
 * or it would wait on one addition after another. */
INLINE void chain_tile(const real *x, ptrdiff_t n, const real *matrix, ptrdiff_t stride,
                       const int count, real *out)
{
    const int parts = count > 4 ? 1 : count > 2 || LANES == 2 ? 2 : 4;
    vec sums[8] = {{0}};
    for (ptrdiff_t i = 0; i < n; i += parts) {
        DJ_UNROLL
        for (int s = 0; s < parts * count; s++) {
            ptrdiff_t row = i + s / count;
            sums[s] += x[row] * load(AT(matrix + row * stride, s % count), LANES);
        }
    }
    DJ_UNROLL
    for (int j = 0; j < count; j++) {
        vec sum = parts > 1 ? sums[j] + sums[count + j] : sums[j];
        if (parts > 2)
            sum += sums[2 * count + j] + sums[3 * count + j];
        store(AT(out, j), LANES, sum);
    }
}

INLINE void chain_step(const real *x, const real *matrix, ptrdiff_t stride, ptrdiff_t vectors,
                       real *out)
{
    ptrdiff_t j = 0, n = vectors * LANES;
    for (; j + 8 <= vectors; j += 8)
        chain_tile(x, n, AT(matrix, j), stride, 8, AT(out, j));
    if (vectors & 4)
        chain_tile(x, n, AT(matrix, j), stride, 4, AT(out, j)), j += 4;
    if (vectors & 2)
        chain_tile(x, n, AT(matrix, j), stride, 2, AT(out, j)), j += 2;
    if (vectors & 1)
        chain_tile(x, n, AT(matrix, j), stride, 1, AT(out, j));
}

/* out = x * emitted / 2^e. Returns e. */
INLINE int chain_emit(const real *x, const real *emitted, ptrdiff_t vectors, real *out)
{
    vec total = {0};
    for (ptrdiff_t j = 0; j < vectors; j++) {
        vec v = load(AT(x, j), LANES) * load(AT(emitted, j), LANES);
        store(AT(out, j), LANES, v);
        total += v;
    }
    double sum = lane_sum(total);
    if (__builtin_expect(sum >= SHRUNK, 1))
        return 0;
    vec exponent = exponent_of(splat(sum));
    for (ptrdiff_t j = 0; j < vectors; j++)
        store(AT(out, j), LANES, load(AT(out, j), LANES) * power_of_two(-exponent));
    return (int)exponent[0];
}

INLINE double chain_forward_sized(const dj_chain *chain, const int32_t *letters, ptrdiff_t n,
                                  real *restrict ahead, real *restrict rows, ptrdiff_t step,
                                  const ptrdiff_t vectors)
{
    const real *transitions = chain->transitions, *emissions = chain->emissions;
    ptrdiff_t stride = chain->stride;
    int64_t exponent = 0;
    for (ptrdiff_t t = 0; t < n; t++, rows += step) {
        exponent += chain_emit(ahead, emissions + letters[t] * stride, vectors, rows);
        chain_step(rows, transitions, stride, vectors, ahead);
    }
    return (double)exponent;
}

/* out += transpose(left) * right, for four rows and `count` vectors of out. */
INLINE void chain_pairs(const real *left, const real *right, ptrdiff_t n, ptrdiff_t stride,
                        const int count, real *out)
{
    vec sums[8] = {{0}};
    for (ptrdiff_t t = 0; t < n; t++, left += stride, right += stride) {
        DJ_UNROLL
        for (int s = 0; s < 4 * count; s++)
            sums[s] += left[s / count] * load(AT(right, s % count), LANES);
    }
    DJ_UNROLL
    for (int s = 0; s < 4 * count; s++) {
        real *p = AT(out + s / count * stride, s % count);
        store(p, LANES, load(p, LANES) + sums[s]);
    }
}

INLINE void chain_backward_sized(const dj_chain *chain, const int32_t *letters, ptrdiff_t n,
                                 int last, double weight, real *restrict behind,
                                 real *restrict rows, real *restrict scratch,
                                 real *restrict pairs, real *restrict emitted,
                                 const ptrdiff_t vectors)
{
    const real *transposed = chain->transposed, *emissions = chain->emissions;
    ptrdiff_t stride = chain->stride;
    real *beta = scratch, *shares = beta + stride, *next = shares + BATCH * stride;
    for (ptrdiff_t stop = n; stop > 0; stop -= BATCH, last = 0) {
        ptrdiff_t size = smaller(stop, BATCH), first = stop - size;
        memcpy(next + size * stride, behind, vectors * sizeof(vec));
        for (ptrdiff_t t = size - 1; t >= 0; t--) {
            ptrdiff_t letter = letters[first + t] * stride;
            real *row = rows + (first + t) * stride;
            chain_step(next + (t + 1) * stride, transposed, stride, vectors, beta);
            chain_emit(beta, emissions + letter, vectors, next + t * stride);
            vec total = {0};
            for (ptrdiff_t j = 0; j < vectors; j++)
                total += load(AT(row, j), LANES) * load(AT(beta, j), LANES);
            real scale = 1 / lane_sum(total);
            for (ptrdiff_t j = 0; j < vectors; j++) {
                vec share = load(AT(row, j), LANES) * scale;
                vec posterior = share * load(AT(beta, j), LANES);
                real *count = AT(emitted + letter, j);
                store(AT(shares + t * stride, j), LANES, share * weight);
                store(AT(row, j), LANES, posterior);
                store(count, LANES, load(count, LANES) + posterior * weight);
            }
        }
        memcpy(behind, next, vectors * sizeof(vec));
        for (ptrdiff_t i = 0; i < chain->n_states; i += 4) {
            real *out = pairs + i * stride;
            ptrdiff_t j = 0;
            for (; j + 2 <= vectors; j += 2)
                chain_pairs(shares + i, AT(next + stride, j), size - last, stride, 2, AT(out, j));
            if (j < vectors)
                chain_pairs(shares + i, AT(next + stride, j), size - last, stride, 1, AT(out, j));
        }
    }
}

/* Small chains get code for their own size, with no loop over vectors. */
#define CHAIN_VECTORS ((chain->n_states + LANES - 1) / LANES)
#define BY_SIZE(call, ...)                       \
    (CHAIN_VECTORS == 1   ? call(__VA_ARGS__, 1) \
     : CHAIN_VECTORS == 2 ? call(__VA_ARGS__, 2) \
     : CHAIN_VECTORS == 4 ? call(__VA_ARGS__, 4) \
                          : call(__VA_ARGS__, CHAIN_VECTORS))

static double chain_forward(const dj_chain *chain, const int32_t *letters, ptrdiff_t n,
                            double *ahead, double *rows, ptrdiff_t step)
{
    return BY_SIZE(chain_forward_sized, chain, letters, n, ahead, rows, step);
}

static void chain_backward(const dj_chain *chain, const int32_t *letters, ptrdiff_t n, int last,
                           double weight, double *behind, double *rows, double *scratch,
                           double *pairs, double *emitted)
{
    BY_SIZE(chain_backward_sized, chain, letters, n, last, weight, behind, rows, scratch, pairs,
            emitted);
}

#undef AT
#undef BATCH
