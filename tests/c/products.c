#include "check.h"

enum { N_COLUMNS = 23, MOST_IN_ROW = 11 };

void check_products(ptrdiff_t n, ptrdiff_t width)
{
    FOR(long_indices, 2) FOR(add, 2) {
        begin(n, width);
        int64_t *indptr = NEW(int64_t, n + 1);
        FOR(i, n) indptr[i + 1] = indptr[i] + (int64_t)uniform(0, MOST_IN_ROW + 1);
        int64_t *columns = NEW(int64_t, indptr[n]);
        int32_t *narrow = NEW(int32_t, indptr[n]);
        FOR(k, indptr[n]) columns[k] = narrow[k] = (int32_t)uniform(0, N_COLUMNS);
        dj_csr rows = {n, indptr, long_indices ? (void *)columns : narrow, (int)long_indices,
                       reals(indptr[n], -1, 1)};

        void *by_column = reals(N_COLUMNS * width, -1, 1), *by_row = reals(n * width, -1, 1);
        void *out = copy(by_row, n * width), *back = copy(by_column, N_COLUMNS * width);
        table->sparse_product(&rows, by_column, width, (int)add, out);
        table->sparse_transposed_product(&rows, by_row, width, back);

        double *sums = NEW(double, N_COLUMNS * width);
        FOR(i, n) FOR(l, width) {
            double sum = add ? get(by_row, i * width + l) : 0;
            for (int64_t k = indptr[i]; k < indptr[i + 1]; k++) {
                sum += get(rows.values, k) * get(by_column, columns[k] * width + l);
                sums[columns[k] * width + l] += get(rows.values, k) * get(by_row, i * width + l);
            }
            expect("sparse_product", get(out, i * width + l), sum, 4);
        }
        FOR(k, N_COLUMNS * width)
            expect("sparse_transposed_product", get(back, k), get(by_column, k) + sums[k], 10);
    }

    begin(n, width);
    const float **rows = NEW(const float *, n);
    FOR(e, n) {
        float *row = NEW(float, width);
        FOR(l, width) row[l] = (float)uniform(-1, 1);
        rows[e] = row;
    }
    void *values = reals(n, -1, 1), *before = reals(width, -1, 1), *out = copy(before, width);
    table->add_float_rows(rows, values, n, width, out);
    FOR(l, width) {
        double sum = get(before, l);
        FOR(e, n) sum += get(values, e) * rows[e][l];
        expect("add_float_rows", get(out, l), sum, 20);
    }
}
