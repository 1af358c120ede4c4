#include "check.h"

static void check_sums(ptrdiff_t n, ptrdiff_t width)
{
    begin(n, width);
    void *block = reals(n * width, -1, 1), *by_row = reals(n, -1, 1);
    void *added = reals(n * width, 9, 9), *totals = reals(n, 9, 9);
    double *sums = doubles(width, 1, 1), *wanted = doubles(width, 1, 1);
    table->column_sums(block, n, width, by_row, sums);
    table->add_to_rows(block, n, width, by_row, added);
    table->row_sums(block, n, width, totals);
    FOR(v, n) {
        double total = 0;
        FOR(l, width) {
            double x = get(block, v * width + l);
            total += x;
            wanted[l] += get(by_row, v) * x;
            expect("add_to_rows", get(added, v * width + l), x + get(by_row, v), 1);
        }
        expect("row_sums", get(totals, v), total, width);
    }
    FOR(l, width) expect("column_sums", sums[l], wanted[l], n);
}

static void check_partition(const dj_table_terms *t, ptrdiff_t n, ptrdiff_t width)
{
    double *offset = doubles(width, -30, -30), *total = doubles(width, 1, 1);
    double *sums = doubles(2 * width, 1, 1);
    table->table_partition(t->link, t->theta, n, width, t->pooled, t->group_sizes,
                           t->penalty_factor, offset, total, sums);
    FOR(l, width) {
        double exponentials = exp(-30), softplus = 1, sized = 1, penalized = 1;
        FOR(v, n) {
            double x = get(t->theta, v * width + l), pooled = get(t->pooled, v);
            exponentials += exp(pooled + x);
            softplus += get(t->group_sizes, v) * (log1p(exp(pooled + x)) - log1p(exp(pooled)));
            sized += get(t->group_sizes, v) * x;
            penalized += get(t->penalty_factor, v) * x;
        }
        if (t->link == DJ_LINK_EXP)
            expect("table_partition, exp", total[l] * exp(offset[l]), exponentials,
                   4 * exponentials);
        else
            expect("table_partition, sigmoid", total[l], softplus, 4 * n);
        expect("table_partition, group_sizes", sums[l], sized, 4 * n);
        expect("table_partition, penalty_factor", sums[width + l], penalized, 4 * n);
    }
}

static void check_gradient(const dj_table_terms *t, ptrdiff_t n, ptrdiff_t width)
{
    void *out = reals(n * width, 9, 9);
    double found = table->table_gradient(t, n, width, out), squares = 0;
    FOR(v, n) {
        double center = 0, pooled = get(t->pooled, v), group_sizes = get(t->group_sizes, v);
        FOR(l, width) center += get(t->theta, v * width + l) / width;
        FOR(l, width) {
            double x = get(t->theta, v * width + l), c = x - center - t->shift[l];
            double mean = t->link == DJ_LINK_EXP       ? exp(pooled + x - t->log_norm[l])
                          : t->link == DJ_LINK_SIGMOID ? group_sizes / (1 + exp(-pooled - x))
                                                       : pooled;
            double wanted = t->weight_sum[l] * mean + get(t->penalty_factor, v) * t->ridge * c -
                            group_sizes * t->prior - get(t->counts, v * width + l);
            squares += get(t->penalty_factor, v) * c * c;
            expect("table_gradient", get(out, v * width + l), wanted, 10 + 2 * fabs(mean));
        }
    }
    expect("table_gradient's squares", found, squares, (4 + sqrt(n * width)) * squares);
}

void check_tables(ptrdiff_t n, ptrdiff_t width)
{
    check_sums(n, width);
    for (int link = DJ_LINK_CONSTANT; link <= DJ_LINK_SIGMOID; link++) {
        begin(n, width);
        dj_table_terms terms = {.link = link, .ridge = 0.7, .prior = 0.3};
        terms.theta = reals(n * width, -2, 2), terms.counts = reals(n * width, 0, 3);
        terms.pooled = reals(n, -3, 1), terms.group_sizes = reals(n, 1, 3);
        terms.penalty_factor = reals(n, 0, 2), terms.weight_sum = doubles(width, -2, 2);
        terms.shift = doubles(width, -1, 1), terms.log_norm = doubles(width, 0, 2);
        if (link != DJ_LINK_CONSTANT)
            check_partition(&terms, n, width);
        check_gradient(&terms, n, width);
    }
}
