#include "check.h"

enum { COLUMNS = 23 };

static void *scratch_for(ptrdiff_t width) { return reals(DJ_SCRATCH * (width + 1), 9, 9); }

/* Each row has its first i % COLUMNS columns. It is swept alone, so that it can be followed. */
void check_sweep(ptrdiff_t n, ptrdiff_t width)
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
    dj_sweep s = {
        .rows = {n, indptr, indices, 0, reals(indptr[n], -1, 1)}, .width = width,
        .theta = reals(size, -1, 1), .intercepts = reals(width, -1, 1),
        .held = reals(n * width, 0, 0), .gains = reals(n, 9, 9), .response = reals(size, 0, 2),
        .intercept_response = reals(width, 0, 1), .margins = reals(width, 0, 1),
        .weights = reals(n, 0.5, 1), .reach = reals(n, 0.01, 30), .classes = classes};
    FOR(i, n) FOR(l, width) {
        const double own = l == classes[i] ? 1 : DJ_LEAST_HELD;
        set(s.held, i * width + l, i % 2 ? own : 1.0 / width);
    }
    double *theta = NEW(double, size), *intercepts = NEW(double, width);
    double *scores = NEW(double, width), *held = NEW(double, width);
    void *scratch = scratch_for(width);
    FOR(i, n) {
        FOR(k, size) theta[k] = get(s.theta, k);
        FOR(l, width) {
            held[l] = get(s.held, i * width + l), scores[l] = intercepts[l] = get(s.intercepts, l);
            FOR(v, i % COLUMNS) scores[l] += get(s.rows.values, indptr[i] + v) * theta[v * width + l];
        }
        scores[classes[i]] -= get(s.margins, classes[i]);
        const int32_t order = (int32_t)i;
        table->sweep(&s, &order, 1, scratch);

        const double weight = get(s.weights, i), reach = get(s.reach, i);
        double total = 0, squares = 0, level = -INFINITY, divergence = 0;
        FOR(l, width) {
            const double p = get(s.held, i * width + l), fall = held[l] - p;
            total += p, squares += fall * fall, scores[l] += reach * fall;
            level = log_add(level, scores[l]);
            FOR(v, i % COLUMNS) theta[v * width + l] += get(s.rows.values, indptr[i] + v) * weight *
                                                        fall * get(s.response, v * width + l);
            const double moved = intercepts[l] + weight * fall * get(s.intercept_response, l);
            expect("sweep's intercepts", get(s.intercepts, l), moved, 300);
        }
        FOR(l, width) {
            const double p = get(s.held, i * width + l);
            divergence += p * (log(p) - scores[l] + level);
        }
        expect("sweep's equations", fmax(divergence, 0.05), 0.05, 0);
        expect("sweep's total", total, 1, 300 * width);
        expect("sweep's gains", get(s.gains, i), weight * reach * squares, 30 * width);
        FOR(k, size) expect("sweep", get(s.theta, k), theta[k], 300);
    }
}

static double log_sum(const double *theta, const double *log_masses, ptrdiff_t width)
{
    double sum = -INFINITY;
    FOR(l, width) sum = log_add(sum, theta[l] + log_masses[l]);
    return sum;
}

static double bend(double total, double share) { return total * share * fmin(1, 2 - 2 * share); }

void check_words(ptrdiff_t n, ptrdiff_t width)
{
    begin(n, width);
    const double *m = doubles(width, -1, 1);
    dj_words w = {n, width, reals(n * width, -2, 2), reals(n * width, 9, 9), reals(n * width, 0, 1),
                  reals(n, 0.5, 3), reals(n, -3, -1), reals(n, 1, 3), reals(n, 1, 3), m, 0.7};
    void *before = copy(w.theta, n * width), *counts = copy(w.counts, n * width);
    void *scratch = scratch_for(width);
    double *row = NEW(double, width), *wanted = doubles(5 * width, 1, 1);
    table->words_step(&w, scratch);
    FOR(v, n) {
        const double total = get(w.totals, v), ridge = w.ridge * get(w.stiffness, v);
        double mean = 0;
        FOR(l, width) mean += (row[l] = get(before, v * width + l)) / width;
        double level = log_sum(row, m, width);
        FOR(l, width) {
            const double share = exp(row[l] + m[l] - level), own = bend(total, share);
            const double force = get(counts, v * width + l) - total * share - ridge * (row[l] - mean);
            row[l] += force / (own + ridge + own / (own + ridge) * fmax(force, 0) / 2);
            expect("words_step", get(w.theta, v * width + l), row[l], 10);
        }
        level = log_sum(row, m, width);
        const double shift = log(total) - get(w.base, v) - level;
        mean = 0;
        FOR(l, width) mean += row[l] / width;
        FOR(l, width) {
            const double share = exp(row[l] + m[l] - level), a = total * share;
            const double response = 1 / (ridge + bend(total, share)), x = row[l] + shift;
            expect("words_step's response", get(w.response, v * width + l), response, 10);
            const double terms[] = {a, a * share + response * pow(a * (1 - share), 2),
                                    get(w.copies, v) * x, get(w.stiffness, v) * x,
                                    get(w.stiffness, v) * pow(row[l] - mean, 2)};
            FOR(k, 5) wanted[k * width + l] += terms[k];
            set(before, v * width + l, x);
        }
    }
    double *sums = doubles(5 * width, 1, 1);
    table->words_settle(&w, scratch, sums);
    FOR(k, n * width) {
        expect("words_settle", get(w.theta, k), get(before, k), 20);
        expect("words_settle's counts", get(w.counts, k), get(counts, k), 10);
    }
    FOR(k, 5 * width) expect("words_settle's sums", sums[k], wanted[k], 30 * n);
}
