/* The stages of an E-step for Gaussian columns, on a run of rows that stays in the cache. */

/* LANES numbers of either precision. */
typedef float singles __attribute__((vector_size(LANES * sizeof(float))));
typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));

/* Columns j to j + n - 1 of row i. The centre is taken off in double, since it may be far out. */
INLINE void some_features(dj_reals rows, int single, ptrdiff_t i, ptrdiff_t j, ptrdiff_t n,
                          real *out)
{
    doubles x = {0}, centre = {0}, scale = {0};
    if (single) {
        singles given = {0};
        memcpy(&given, (const float *)rows.values + i * rows.width + j, n * sizeof(float));
        x = __builtin_convertvector(given, doubles);
    } else
        memcpy(&x, (const double *)rows.values + i * rows.width + j, n * sizeof(double));
    memcpy(&centre, rows.centre + j, n * sizeof(double));
    memcpy(&scale, rows.scale + j, n * sizeof(double));
    const vec lowest = splat((real)-rows.farthest);
    vec z = __builtin_convertvector((x - centre) * scale, vec);
    z = -larger(lowest, -larger(lowest, z));
    if (rows.gaps) {
        mask seen = z == z;
        z = (vec)((mask)z & seen);
        store(out + 2 * rows.width + j, n, (vec)((mask)splat(1) & seen));
    }
    store(out + j, n, z);
    store(out + rows.width + j, n, z * z);
}

INLINE void features_of(dj_reals rows, int single, real *out, ptrdiff_t stride)
{
    for (ptrdiff_t i = 0; i < rows.n_rows; i++, out += stride) {
        if (rows.width < LANES)
            for (ptrdiff_t j = 0; j < rows.width; j++)
                some_features(rows, single, i, j, 1, out);
        else
            for (ptrdiff_t j = 0; j < rows.width; j += LANES)
                some_features(rows, single, i, smaller(j, rows.width - LANES), LANES, out);
        out[(rows.gaps ? 3 : 2) * rows.width] = 1;
    }
}

static void normal_features(const dj_reals *rows, void *out, ptrdiff_t stride)
{
    if (rows->single)
        features_of(*rows, 1, out, stride);
    else
        features_of(*rows, 0, out, stride);
}

/* The left of a product. Entry [i,j] is values[i * row_step + j * column_step]. */
typedef struct {
    ptrdiff_t n_rows, n_columns, row_step, column_step;
    const real *values;
} operand;

/* With two vectors to a row, a tile's sums and operands fill sixteen registers. */
#define TILE_ROWS 6
#define EACH_IN_TILE(m, v, count) \
    DJ_UNROLL for (int m = 0; m < TILE_ROWS; m++) DJ_UNROLL for (int v = 0; v < (count); v++)

/* `count` vectors from column l of the product's rows from i. Past the last row it repeats that
 * one, and stores nothing. */
INLINE void dense_tile(operand a, const real *block, ptrdiff_t stride, ptrdiff_t i, ptrdiff_t l,
                       int count, int add, void *out)
{
    const ptrdiff_t n = smaller(TILE_ROWS, a.n_rows - i);
    const real *rows[TILE_ROWS];
    vec sums[TILE_ROWS][2];
    EACH_IN_TILE(m, v, count) {
        rows[m] = a.values + (i + smaller(m, n - 1)) * a.row_step;
        sums[m][v] = splat(0);
    }
    for (ptrdiff_t t = 0; t < a.n_columns; t++) {
        const real *from = block + t * stride + l;
        EACH_IN_TILE(m, v, count)
            sums[m][v] += rows[m][t * a.column_step] * load(from + v * LANES, LANES);
    }
    EACH_IN_TILE(m, v, count) if (m < n) {
        const ptrdiff_t at = (i + m) * stride + l + v * LANES;
        if (add)
            for (int k = 0; k < LANES; k++)
                ((double *)out)[at + k] += sums[m][v][k];
        else
            store((real *)out + at, LANES, sums[m][v]);
    }
}

INLINE void dense_tiles(operand a, const real *block, ptrdiff_t width, ptrdiff_t stride, int add,
                        void *out)
{
    ptrdiff_t l = 0;
    for (; l + 2 * LANES <= width; l += 2 * LANES)
        for (ptrdiff_t i = 0; i < a.n_rows; i += TILE_ROWS)
            dense_tile(a, block, stride, i, l, 2, add, out);
    if (l < width)
        for (ptrdiff_t i = 0; i < a.n_rows; i += TILE_ROWS)
            dense_tile(a, block, stride, i, l, 1, add, out);
}

static void dense_product(const dj_dense *rows, const void *block, ptrdiff_t width,
                          ptrdiff_t stride, void *out)
{
    const operand a = {rows->n_rows, rows->n_columns, rows->stride, 1, rows->values};
    dense_tiles(a, block, width, stride, 0, out);
}

static void dense_transposed_product(const dj_dense *rows, const void *block, ptrdiff_t width,
                                     ptrdiff_t stride, double *sums)
{
    const operand a = {rows->n_columns, rows->n_rows, 1, rows->stride, rows->values};
    dense_tiles(a, block, width, stride, 1, sums);
}

/* Rows whose softmaxes go in step. One alone would wait on each term of its exponentials. */
#define ABREAST 4
#define EACH_ABREAST(k, count) DJ_UNROLL for (int k = 0; k < (count); k++)

/* `vec_exp` of numbers that are not positive, a term at a time for all of them. */
INLINE void exp_abreast(vec *x, int count)
{
    enum { DEGREE = DJ_REAL_BITS == 32 ? 7 : 12 };
    vec power[ABREAST], sum[ABREAST];
    double term = 1;
    DJ_UNROLL
    for (int t = 2; t <= DEGREE; t++)
        term /= t;
    EACH_ABREAST(k, count) {
        vec rounded = x[k] * (real)1.44269504088896340736 + (ROUNDER + EXPONENT_BIAS);
        vec n = rounded - (ROUNDER + EXPONENT_BIAS);
        mask kept = ~(x[k] < EXP_LOWEST);
        power[k] = (vec)((mask)((bits)rounded << MANTISSA_BITS) & kept);
        x[k] = (vec)((mask)(x[k] - n * LN2_HIGH - n * LN2_LOW) & kept);
        sum[k] = splat((real)term);
    }
    DJ_UNROLL
    for (int t = DEGREE; t > 0; t--) {
        term *= t;
        EACH_ABREAST(k, count) sum[k] = sum[k] * x[k] + (real)(t > 2 ? term : 1);
    }
    EACH_ABREAST(k, count) x[k] = sum[k] * power[k];
}

/* Replaces the scores by their exponentials under each row's top, and sums those. */
INLINE void exponentials(real *rows, int count, ptrdiff_t width, ptrdiff_t stride, real *top,
                         real *total)
{
    vec x[ABREAST], sum[ABREAST];
    EACH_ABREAST(k, count) x[k] = splat(-INFINITY), sum[k] = splat(0);
    for (ptrdiff_t l = 0; l < width; l += LANES)
        EACH_ABREAST(k, count) x[k] = larger(load(rows + k * stride + l, LANES), x[k]);
    EACH_ABREAST(k, count) top[k] = fold_max(x[k]);
    for (ptrdiff_t l = 0; l < width; l += LANES) {
        EACH_ABREAST(k, count) x[k] = load(rows + k * stride + l, LANES) - top[k];
        exp_abreast(x, count);
        EACH_ABREAST(k, count) store(rows + k * stride + l, LANES, x[k]), sum[k] += x[k];
    }
    EACH_ABREAST(k, count) total[k] = fold_sum(sum[k]);
}

static double responsibilities(void *scores, ptrdiff_t n, ptrdiff_t width, ptrdiff_t stride,
                               const double *weights)
{
    double likelihood = 0;
    for (ptrdiff_t first = 0; first < n; first += STRIP) {
        const ptrdiff_t count = smaller(STRIP, n - first);
        real *rows = (real *)scores + first * stride;
        strip top, total, logs;
        EACH_VECTOR(j) total.v[j] = splat(1);
        ptrdiff_t i = 0;
        for (; i + ABREAST <= count; i += ABREAST)
            exponentials(rows + i * stride, ABREAST, width, stride, top.x + i, total.x + i);
        for (; i < count; i++)
            exponentials(rows + i * stride, 1, width, stride, top.x + i, total.x + i);
        EACH_VECTOR(j) logs.v[j] = vec_log(total.v[j]), total.v[j] = 1 / total.v[j];
        for (i = 0; i < count; i++, rows += stride) {
            const real factor = (real)weights[first + i] * total.x[i];
            likelihood += weights[first + i] * ((double)top.x[i] + logs.x[i]);
            for (ptrdiff_t l = 0; l < width; l += LANES)
                store(rows + l, LANES, load(rows + l, LANES) * factor);
        }
    }
    return likelihood;
}
