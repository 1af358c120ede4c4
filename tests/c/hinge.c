#include "check.h"

enum { COLUMNS = 23, TABLE_ROWS = 23, EPOCHS = 3 };

/* Each row has its first i % COLUMNS columns. Bit 0 of `wide` makes the indices 64 bits wide, and
 * bit 1 the values. */
static dj_csr some_rows(ptrdiff_t n, int wide, const double *x)
{
    int64_t *indptr = NEW(int64_t, n + 1);
    FOR(i, n) indptr[i + 1] = indptr[i] + i % COLUMNS;
    void *indices = zeros(indptr[n] * (wide & 1 ? 8 : 4));
    void *values = zeros(indptr[n] * (wide & 2 ? 8 : 4));
    FOR(i, n) FOR(v, i % COLUMNS) {
        const int64_t e = indptr[i] + v;
        if (wide & 1)
            ((int64_t *)indices)[e] = v;
        else
            ((int32_t *)indices)[e] = (int32_t)v;
        if (wide & 2)
            ((double *)values)[e] = x[i * COLUMNS + v];
        else
            ((float *)values)[e] = (float)x[i * COLUMNS + v];
    }
    return (dj_csr){n, indptr, indices, wide & 1, values};
}

void check_hinge(ptrdiff_t n, ptrdiff_t width, ptrdiff_t run_length, int wide)
{
    begin(n, width);
    const ptrdiff_t n_runs = (n + run_length - 1) / run_length, size = TABLE_ROWS * width;
    const double *x = doubles(n * COLUMNS, -0.5, 0.5);
    float *costs = reals(2 * n, 0.2, 2);
    int32_t *row_of_column = NEW(int32_t, COLUMNS), *order = NEW(int32_t, n_runs);
    /* The last columns share row 0, which is fixed at zero. */
    FOR(v, COLUMNS - 4) row_of_column[v] = (int32_t)(TABLE_ROWS - 1 - v);
    /* With runs of one row, each column has its own row of the table. */
    if (run_length == 1)
        FOR(v, COLUMNS) row_of_column[v] = (int32_t)v;
    dj_hinge s = {
        .rows = some_rows(n, wide, x), .is_double = wide >> 1, .width = width,
        .run_length = run_length, .row_of_column = run_length == 1 ? NULL : row_of_column,
        .table_rows = NEW(int32_t, run_length * COLUMNS + DJ_HINGE_AHEAD),
        .run_values = NEW(float, run_length * COLUMNS), .table = reals(size, -1, 1),
        .intercepts = reals(width < 16 ? 16 : width, -1, 1), .intercept_gram = 0.25, .costs = costs,
        .records = NEW(dj_hinge_record, n), .starts = NEW(int64_t, n_runs), .dual = NEW(float, 1)};
    double *w = NEW(double, size), *b = NEW(double, width), *dual = NEW(double, n * width);
    int *is_free = NEW(int, size);
    FOR(k, size) {
        is_free[k] = k >= width && uniform(0, 1) < 0.7;
        w[k] = s.table[k] = is_free[k] ? s.table[k] : -0.0f;
    }
    for (ptrdiff_t l = width; l < 16; l++)
        s.intercepts[l] = -2;
    FOR(l, width) b[l] = s.intercepts[l];
    FOR(i, n) {
        costs[2 * i] *= i % 9 != 4, costs[2 * i + 1] = s.intercept_gram;
        FOR(v, i % COLUMNS) costs[2 * i + 1] += (float)pow(x[i * COLUMNS + v], 2);
        FOR(l, width) s.records[i].positive |= (uint64_t)(uniform(0, 1) < 0.2) << l;
    }

    FOR(epoch, EPOCHS) {
        double loss = 0, gap = 0, sums[2] = {1, 1};
        FOR(k, n_runs) order[k] = (int32_t)((n_runs - 1 - k + epoch) % n_runs);
        FOR(k, n_runs) FOR(j, run_length) FOR(l, width) {
            const ptrdiff_t i = order[k] * run_length + j;
            if (i >= n || costs[2 * i] == 0)
                continue;
            const double *row = x + i * COLUMNS, cost = costs[2 * i], old = dual[i * width + l];
            const double sign = s.records[i].positive >> l & 1 ? 1 : -1;
            double score = b[l];
            FOR(v, i % COLUMNS) score += row[v] * w[row_of_column[v] * width + l];
            const double margin = 1 - sign * score, row_loss = cost * pow(fmax(margin, 0), 2);
            /* Fenchel and Young's gap. */
            loss += row_loss, gap += row_loss + old * old / (4 * cost) - old * margin;
            const double step = (margin - old / (2 * cost)) / (costs[2 * i + 1] + 1 / (2 * cost));
            const double change = sign * ((dual[i * width + l] = fmax(old + step, 0)) - old);
            b[l] += s.intercept_gram * change;
            FOR(v, i % COLUMNS) {
                const ptrdiff_t at = row_of_column[v] * width + l;
                w[at] += is_free[at] * row[v] * change;
            }
        }

        /* The first call has room for one run, and the second for the rest. */
        int64_t n_written = 0;
        s.new_dual = NEW(float, n_runs * run_length * width), s.capacity = n ? run_length * width : 0;
        const ptrdiff_t n_done = table->hinge_epoch(&s, order, n_runs, sums, &n_written);
        expect("hinge's room", n_written <= s.capacity && (n_done > 0) == (n > 0), 1, 0);
        s.capacity = n_runs * run_length * width;
        const ptrdiff_t rest = n_runs - n_done;
        expect("hinge's runs", table->hinge_epoch(&s, order + n_done, rest, sums, &n_written), rest, 0);
        s.dual = s.new_dual;

        expect("hinge's loss", sums[0], 1 + loss, 10 * (1 + loss));
        expect("hinge's gap", sums[1], 1 + gap, 10 * (1 + loss + gap));
        FOR(l, width) expect("hinge's intercepts", s.intercepts[l], b[l], 30);
        FOR(k, size) expect("hinge", s.table[k], w[k], 30 * is_free[k]);
        const float *read = s.dual;
        FOR(i, n) {
            read = i % run_length ? read : s.dual + s.starts[i / run_length];
            FOR(l, width) {
                const double found = s.records[i].active >> l & 1 ? *read++ : 0;
                expect("hinge's dual", found, dual[i * width + l], 30);
            }
        }
    }
}
