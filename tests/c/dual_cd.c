#include "check.h"

enum { COLUMNS = 23 };

static void *scratch_for(ptrdiff_t width) { return reals(DJ_SCRATCH * (width + 1), 9, 9); }

/* Each row has its first i % COLUMNS columns. It is visited alone, so that it can be followed. */
void check_dual_cd(ptrdiff_t n, ptrdiff_t width)
{
    begin(n, width);
    int64_t *indptr = NEW(int64_t, n + 1);
    FOR(i, n) indptr[i + 1] = indptr[i] + i % COLUMNS;
    int32_t *indices = NEW(int32_t, indptr[n]), *classes = NEW(int32_t, n);
    FOR(i, n) {
        classes[i] = (int32_t)(i % width);
        FOR(v, i % COLUMNS) indices[indptr[i] + v] = (int32_t)v;
    }
    const ptrdiff_t size = COLUMNS * width;
    dj_dual_cd s = {
        .rows = {n, indptr, indices, 0, reals(indptr[n], -1, 1)}, .width = width,
        .theta = reals(size, -1, 1), .intercepts = reals(width, -1, 1),
        .dual = reals(n * width, 0, 0), .progress = reals(n, 9, 9), .inv_hessian_diag = reals(size,
                                                                                              0, 2),
        .intercept_inv_hessian = reals(width, 0, 1), .margins = reals(width, 0, 1),
        .sample_weight = reals(n, 0.5, 1), .dual_curvature = reals(n, 0.01,
                                                                   30), .classes = classes};
    FOR(i, n) FOR(l, width) {
        const double one_hot = l == classes[i] ? 1 : DJ_MIN_DUAL;
        set(s.dual, i * width + l, i % 2 ? one_hot : 1.0 / width);
    }
    double *theta = NEW(double, size), *intercepts = NEW(double, width);
    double *scores = NEW(double, width), *dual = NEW(double, width);
    void *scratch = scratch_for(width);
    FOR(i, n) {
        FOR(k, size) theta[k] = get(s.theta, k);
        FOR(l, width) {
            dual[l] = get(s.dual, i * width + l), scores[l] = intercepts[l] = get(s.intercepts, l);
            FOR(v, i % COLUMNS)
                scores[l] += get(s.rows.values, indptr[i] + v) * theta[v * width + l];
        }
        scores[classes[i]] -= get(s.margins, classes[i]);
        const int32_t order = (int32_t)i;
        table->dual_cd_epoch(&s, &order, 1, scratch);

        const double weight = get(s.sample_weight, i), dual_curvature = get(s.dual_curvature, i);
        double total = 0, squares = 0, log_norm = -INFINITY, divergence = 0;
        FOR(l, width) {
            const double p = get(s.dual, i * width + l), decrease = dual[l] - p;
            total += p, squares += decrease * decrease, scores[l] += dual_curvature * decrease;
            log_norm = log_add(log_norm, scores[l]);
            FOR(v, i % COLUMNS)
                theta[v * width + l] += get(s.rows.values, indptr[i] + v) * weight * decrease *
                                        get(s.inv_hessian_diag, v * width + l);
            const double moved =
                intercepts[l] + weight * decrease * get(s.intercept_inv_hessian, l);
            expect("dual_cd's intercepts", get(s.intercepts, l), moved, 300);
        }
        FOR(l, width) {
            const double p = get(s.dual, i * width + l);
            divergence += p * (log(p) - scores[l] + log_norm);
        }
        expect("dual_cd's equations", fmax(divergence, 0.05), 0.05, 0);
        expect("dual_cd's total", total, 1, 300 * width);
        expect("dual_cd's progress", get(s.progress, i), weight * dual_curvature * squares,
               30 * width);
        FOR(k, size) expect("dual_cd", get(s.theta, k), theta[k], 300);
    }
}

static double log_sum(const double *theta, const double *log_multipliers, ptrdiff_t width)
{
    double sum = -INFINITY;
    FOR(l, width) sum = log_add(sum, theta[l] + log_multipliers[l]);
    return sum;
}

static double bound(double total, double prob) { return total * prob * fmin(1, 2 - 2 * prob); }

void check_multinomial(ptrdiff_t n, ptrdiff_t width)
{
    begin(n, width);
    const double *m = doubles(width, -1, 1);
    dj_multinomial w = {n, width, reals(n * width, -2, 2), reals(n * width, 9, 9), reals(n * width,
                                                                                         0, 1),
                  reals(n, 0.5, 3), reals(n, -3, -1), reals(n, 1, 3), reals(n, 1, 3), m, 0.7};
    void *before = copy(w.theta, n * width), *counts = copy(w.counts, n * width);
    void *scratch = scratch_for(width);
    double *row = NEW(double, width), *wanted = doubles(5 * width, 1, 1);
    table->multinomial_newton_step(&w, scratch);
    FOR(v, n) {
        const double total = get(w.totals, v), ridge = w.ridge * get(w.penalty_factor, v);
        double mean = 0;
        FOR(l, width) mean += (row[l] = get(before, v * width + l)) / width;
        double log_norm = log_sum(row, m, width);
        FOR(l, width) {
            const double prob = exp(row[l] + m[l] - log_norm);
            const double curvature = bound(total, prob), hessian = curvature + ridge;
            const double descent =
                get(counts, v * width + l) - total * prob - ridge * (row[l] - mean);
            row[l] += descent / (hessian + curvature / hessian * fmax(descent, 0) / 2);
            expect("newton_step", get(w.theta, v * width + l), row[l], 10);
        }
        log_norm = log_sum(row, m, width);
        const double shift = log(total) - get(w.pooled, v) - log_norm;
        mean = 0;
        FOR(l, width) mean += row[l] / width;
        FOR(l, width) {
            const double prob = exp(row[l] + m[l] - log_norm), a = total * prob;
            const double inv_hessian_diag = 1 / (ridge + bound(total, prob)), x = row[l] + shift;
            expect("inv_hessian_diag", get(w.inv_hessian_diag, v * width + l), inv_hessian_diag,
                   10);
            const double terms[] = {a, a * prob + inv_hessian_diag * pow(a * (1 - prob), 2),
                                    get(w.group_sizes, v) * x, get(w.penalty_factor, v) * x,
                                    get(w.penalty_factor, v) * pow(row[l] - mean, 2)};
            FOR(k, 5) wanted[k * width + l] += terms[k];
            set(before, v * width + l, x);
        }
    }
    double *sums = doubles(5 * width, 1, 1);
    table->multinomial_normalize(&w, scratch, sums);
    FOR(k, n * width) {
        expect("normalize", get(w.theta, k), get(before, k), 20);
        expect("normalize's counts", get(w.counts, k), get(counts, k), 10);
    }
    FOR(k, 5 * width) expect("normalize's sums", sums[k], wanted[k], 30 * n);
}
