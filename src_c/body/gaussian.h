/* The stages of an E-step for Gaussian columns, on a batch of rows that stays in the cache. */

/* LANES numbers of either precision. */
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));

/* Columns j to j + n - 1 of row i. The center may be large, so it is subtracted in double. */
INLINE void vector_features(dj_gaussian_rows rows, int is_float, ptrdiff_t i, ptrdiff_t j,
                            ptrdiff_t n, real *out)
{
    doubles x = {0}, center = {0}, scale = {0};
    if (is_float) {
        floats narrow = {0};
        memcpy(&narrow, (const float *)rows.values + i * rows.width + j, n * sizeof(float));
        x = __builtin_convertvector(narrow, doubles);
    } else
        memcpy(&x, (const double *)rows.values + i * rows.width + j, n * sizeof(double));
    memcpy(&center, rows.center + j, n * sizeof(double));
    memcpy(&scale, rows.scale + j, n * sizeof(double));
    const vec lowest = splat((real)-rows.max_z);
    vec z = __builtin_convertvector((x - center) * scale, vec);
    z = -vec_max(lowest, -vec_max(lowest, z));
    if (rows.has_missing) {
        mask observed = z == z;
        z = (vec)((mask)z & observed);
        store(out + 2 * rows.width + j, n, (vec)((mask)splat(1) & observed));
    }
    store(out + j, n, z);
    store(out + rows.width + j, n, z * z);
}

INLINE void row_features(dj_gaussian_rows rows, int is_float, real *out, ptrdiff_t stride)
{
    for (ptrdiff_t i = 0; i < rows.n_rows; i++, out += stride) {
        if (rows.width < LANES)
            for (ptrdiff_t j = 0; j < rows.width; j++)
                vector_features(rows, is_float, i, j, 1, out);
        else
            for (ptrdiff_t j = 0; j < rows.width; j += LANES)
                vector_features(rows, is_float, i, min_size(j, rows.width - LANES), LANES, out);
        out[(rows.has_missing ? 3 : 2) * rows.width] = 1;
    }
}

static void gaussian_features(const dj_gaussian_rows *rows, void *out, ptrdiff_t stride)
{
    if (rows->is_float)
        row_features(*rows, 1, out, stride);
    else
        row_features(*rows, 0, out, stride);
}

/* The left operand of a product. Entry [i,j] is values[i * row_step + j * column_step]. */
typedef struct {
    ptrdiff_t n_rows, n_columns, row_step, column_step;
    const real *values;
} operand;

/* With two vectors to a row, the microkernel's sums and operands fill sixteen registers. */
#define MICRO_ROWS 6

/* `count` vectors from column l of the product's rows from i. Past the last row it repeats that
 * one, and stores nothing. */
INLINE void microkernel(operand a, const real *block, ptrdiff_t stride, ptrdiff_t i, ptrdiff_t l,
                        int count, int add, void *out)
{
    const ptrdiff_t n = min_size(MICRO_ROWS, a.n_rows - i);
    const real *rows[MICRO_ROWS];
    vec sums[MICRO_ROWS][2];
    EACH(m, MICRO_ROWS) EACH(v, count) {
        rows[m] = a.values + (i + min_size(m, n - 1)) * a.row_step;
        sums[m][v] = splat(0);
    }
    for (ptrdiff_t t = 0; t < a.n_columns; t++) {
        const real *from = block + t * stride + l;
        EACH(m, MICRO_ROWS) EACH(v, count)
            sums[m][v] += rows[m][t * a.column_step] * load(from + v * LANES, LANES);
    }
    EACH(m, MICRO_ROWS) EACH(v, count) if (m < n) {
        const ptrdiff_t at = (i + m) * stride + l + v * LANES;
        if (add)
            for (int k = 0; k < LANES; k++)
                ((double *)out)[at + k] += sums[m][v][k];
        else
            store((real *)out + at, LANES, sums[m][v]);
    }
}

INLINE void matmul(operand a, const real *block, ptrdiff_t width, ptrdiff_t stride, int add,
                   void *out)
{
    ptrdiff_t l = 0;
    for (; l + 2 * LANES <= width; l += 2 * LANES)
        for (ptrdiff_t i = 0; i < a.n_rows; i += MICRO_ROWS)
            microkernel(a, block, stride, i, l, 2, add, out);
    if (l < width)
        for (ptrdiff_t i = 0; i < a.n_rows; i += MICRO_ROWS)
            microkernel(a, block, stride, i, l, 1, add, out);
}

static void dense_product(const dj_dense *rows, const void *block, ptrdiff_t width,
                          ptrdiff_t stride, void *out)
{
    const operand a = {rows->n_rows, rows->n_columns, rows->stride, 1, rows->values};
    matmul(a, block, width, stride, 0, out);
}

static void dense_transposed_product(const dj_dense *rows, const void *block, ptrdiff_t width,
                                     ptrdiff_t stride, double *sums)
{
    const operand a = {rows->n_columns, rows->n_rows, 1, rows->stride, rows->values};
    matmul(a, block, width, stride, 1, sums);
}

/* The softmaxes of this many rows are interleaved, to hide the latency of exp. */
#define INTERLEAVED 4

/* exp of numbers that are not positive, a term at a time for all of them. In double, this makes
 * `responsibilities` a fifth quicker than `vec_exp` does. */
INLINE void exp_interleaved(vec *x, int count)
{
    enum { DEGREE = DJ_REAL_BITS == 32 ? 7 : 12 };
    vec power[INTERLEAVED], sum[INTERLEAVED];
    double term = 1;
    DJ_UNROLL
    for (int t = 2; t <= DEGREE; t++)
        term /= t;
    EACH(k, count) {
        vec rounded = x[k] * (real)1.44269504088896340736 + (ROUNDER + EXPONENT_BIAS);
        vec n = rounded - (ROUNDER + EXPONENT_BIAS);
        mask kept = ~(x[k] < EXP_MIN);
        power[k] = (vec)((mask)((bits)rounded << MANTISSA_BITS) & kept);
        x[k] = (vec)((mask)(x[k] - n * LN2_HIGH - n * LN2_LOW) & kept);
        sum[k] = splat((real)term);
    }
    DJ_UNROLL
    for (int t = DEGREE; t > 0; t--) {
        term *= t;
        EACH(k, count) sum[k] = sum[k] * x[k] + (real)(t > 2 ? term : 1);
    }
    EACH(k, count) x[k] = sum[k] * power[k];
}

/* Replaces the scores by exp(score - row_max), and sums those along each row. */
INLINE void shifted_exp(real *rows, int count, ptrdiff_t width, ptrdiff_t stride, real *row_max,
                        real *total)
{
    vec x[INTERLEAVED], sum[INTERLEAVED];
    EACH(k, count) x[k] = splat(-INFINITY), sum[k] = splat(0);
    for (ptrdiff_t l = 0; l < width; l += LANES)
        EACH(k, count) x[k] = vec_max(load(rows + k * stride + l, LANES), x[k]);
    EACH(k, count) row_max[k] = reduce_max(x[k]);
    for (ptrdiff_t l = 0; l < width; l += LANES) {
        EACH(k, count) x[k] = load(rows + k * stride + l, LANES) - row_max[k];
        exp_interleaved(x, count);
        EACH(k, count) store(rows + k * stride + l, LANES, x[k]), sum[k] += x[k];
    }
    EACH(k, count) total[k] = reduce_sum(sum[k]);
}

static double responsibilities(void *scores, ptrdiff_t n, ptrdiff_t width, ptrdiff_t stride,
                               const double *sample_weight)
{
    double log_likelihood = 0;
    for (ptrdiff_t first = 0; first < n; first += TILE) {
        const ptrdiff_t count = min_size(TILE, n - first);
        real *rows = (real *)scores + first * stride;
        tile row_max, total, logs;
        EACH_VECTOR(j) total.v[j] = splat(1);
        ptrdiff_t i = 0;
        for (; i + INTERLEAVED <= count; i += INTERLEAVED)
            shifted_exp(rows + i * stride, INTERLEAVED, width, stride, row_max.x + i, total.x + i);
        for (; i < count; i++)
            shifted_exp(rows + i * stride, 1, width, stride, row_max.x + i, total.x + i);
        EACH_VECTOR(j) logs.v[j] = vec_log(total.v[j]), total.v[j] = 1 / total.v[j];
        for (i = 0; i < count; i++, rows += stride) {
            const real factor = (real)sample_weight[first + i] * total.x[i];
            log_likelihood += sample_weight[first + i] * ((double)row_max.x[i] + logs.x[i]);
            for (ptrdiff_t l = 0; l < width; l += LANES)
                store(rows + l, LANES, load(rows + l, LANES) * factor);
        }
    }
    return log_likelihood;
}
