#include "check.h"

static void check_features(ptrdiff_t n, ptrdiff_t width, int is_float, int has_missing)
{
    begin(n, width);
    double *x = doubles(n * width, 990, 1010);
    float *narrow = NEW(float, n * width);
    FOR(i, n * width) x[i] = narrow[i] = i % 11 == 5 ? NAN : (float)x[i];
    const double *center = doubles(width, 999, 1001), *scale = doubles(width, 0.5, 2);
    const double max_z = 12;
    const void *values = is_float ? (void *)narrow : x;
    const dj_gaussian_rows rows = {n, width, values, is_float, has_missing, center, scale, max_z};
    const ptrdiff_t count = (2 + has_missing) * width + 1, stride = count + 1;
    void *out = reals(n * stride, 7, 7);
    table->gaussian_features(&rows, out, stride);
    FOR(i, n) {
        FOR(j, width) {
            double z = (x[i * width + j] - center[j]) * scale[j];
            int observed = !isnan(z);
            z = observed ? fmin(fmax(z, -max_z), max_z) : has_missing ? 0 : NAN;
            expect("z", get(out, i * stride + j), z, z);
            expect("z squared", get(out, i * stride + width + j), z * z, z * z);
            if (has_missing)
                expect("observed", get(out, i * stride + 2 * width + j), observed, 0);
        }
        expect("the last feature", get(out, i * stride + count - 1), 1, 0);
        expect("past the features", get(out, i * stride + count), 7, 0);
    }
}

static void check_dense(ptrdiff_t n, ptrdiff_t n_columns, ptrdiff_t width)
{
    begin(n, width);
    const ptrdiff_t stride = width + 1;
    const dj_dense rows = {n, n_columns, n_columns + 2, reals(n * (n_columns + 2), -1, 1)};
    void *block = reals(n_columns * stride, -1, 1), *out = reals(n * stride, 7, 7);
    double *sums = doubles(n_columns * stride, 7, 7);
    table->dense_product(&rows, block, width, stride, out);
    FOR(i, n) FOR(l, stride) {
        double wanted = l < width ? 0 : 7;
        FOR(j, l < width ? n_columns : 0)
            wanted += get(rows.values, i * rows.stride + j) * get(block, j * stride + l);
        expect("dense product", get(out, i * stride + l), wanted, n_columns);
    }
    block = reals(n * stride, -1, 1);
    table->dense_transposed_product(&rows, block, width, stride, sums);
    FOR(j, n_columns) FOR(l, stride) {
        double wanted = 7;
        FOR(i, l < width ? n : 0)
            wanted += get(rows.values, i * rows.stride + j) * get(block, i * stride + l);
        expect("dense transposed product", sums[j * stride + l], wanted, n + 7);
    }
}

/* The scores past `used` are padding. */
static void check_responsibilities(ptrdiff_t n, ptrdiff_t used, ptrdiff_t width, double spread)
{
    begin(n, used);
    const ptrdiff_t stride = width + 1;
    void *scores = reals(n * stride, -spread, spread);
    FOR(i, n) FOR(l, width - used) set(scores, i * stride + used + l, -INFINITY);
    void *found = copy(scores, n * stride);
    const double *weights = doubles(n, 0, 2);
    double likelihood = table->responsibilities(found, n, width, stride, weights), wanted = 0;
    FOR(i, n) {
        double all = -INFINITY;
        FOR(l, used) all = log_add(all, get(scores, i * stride + l));
        wanted += weights[i] * all;
        FOR(l, stride) {
            double s = get(scores, i * stride + l), r = l < width ? weights[i] * exp(s - all) : s;
            expect("responsibilities", get(found, i * stride + l), r, l < used ? spread : 0);
        }
    }
    expect("the likelihood", likelihood, wanted, spread * n);
}

void check_gaussian(ptrdiff_t n, ptrdiff_t width)
{
    const ptrdiff_t padded = (width + table->lanes - 1) / table->lanes * table->lanes;
    FOR(is_float, 2) FOR(has_missing, 2) check_features(n, width, (int)is_float, (int)has_missing);
    check_dense(n, 1 + width % 14, padded);
    check_responsibilities(n, width, padded, 4);
    check_responsibilities(n, width, padded, 1000);
}
