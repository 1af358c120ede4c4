#include "check.h"

void check_elementary(void)
{
    FOR(n, 200) {
        begin(n, 1);
        void *x = reals(n, is_double ? -640 : -68, is_double ? 708 : 87), *y = reals(n, 0, 0);
        table->exp(x, n, y);
        FOR(i, n) expect("exp", get(y, i), exp(get(x, i)), exp(get(x, i)));
        FOR(i, n / 2) set(y, i, uniform(0.5, 2));
        table->log(y, n, x);
        FOR(i, n) expect("log", get(x, i), log(get(y, i)), log(get(y, i)));
    }
    const double edges[] = {0, 1, -1, -1e4, 1e4, INFINITY, -INFINITY, NAN, 1e-42, 1e-320};
    const ptrdiff_t n = COUNT(edges);
    void *x = reals(n, 0, 0), *y = reals(n, 0, 0);
    FOR(i, n) set(x, i, edges[i]);
    table->exp(x, n, y);
    FOR(i, n) expect("exp at an edge", get(y, i), exp(get(x, i)), exp(get(x, i)));
    table->log(x, n, y);
    FOR(i, n) expect("log at an edge", get(y, i), log(get(x, i)), log(get(x, i)));
}

static double log_sum(const void *scores, ptrdiff_t row, const double *bias, ptrdiff_t first,
                      ptrdiff_t last)
{
    double top = -INFINITY, sum = 0;
    for (ptrdiff_t l = first; l < last; l++)
        top = fmax(top, get(scores, row + l) + bias[l]);
    for (ptrdiff_t l = first; l < last; l++)
        sum += exp(get(scores, row + l) + bias[l] - top);
    return top + log(sum);
}

static void check_spread(ptrdiff_t n, ptrdiff_t width, double spread, double g)
{
    begin(n, width);
    void *scores = reals(n * width, -spread, spread), *out = reals(n, 0, 0);
    double *none = NEW(double, width), *bias = doubles(width, -1, 1);
    table->logsumexp(scores, n, width, out);
    FOR(i, n) expect("logsumexp", get(out, i), log_sum(scores, i * width, none, 0, width), spread);

    int32_t *first = NEW(int32_t, n), *last = NEW(int32_t, n);
    FOR(i, n) {
        /* An unlabelled row's target is every component. */
        first[i] = i % 7 == 3 ? 0 : (int32_t)uniform(0, width);
        last[i] = i % 7 == 3 ? width : (int32_t)uniform(first[i], width) + 1;
    }
    void *weights = reals(n, 0, 2), *found = copy(scores, n * width);
    double *sums = doubles(2 + width, 1, 1), *wanted = doubles(2 + width, 1, 1);
    table->residuals(found, n, width, bias, first, last, weights, g, sums);
    FOR(i, n) {
        double all = log_sum(scores, i * width, bias, 0, width), w = get(weights, i);
        double target = log_sum(scores, i * width, bias, first[i], last[i]);
        wanted[0] += w * (target - all);
        wanted[1] += w * all;
        FOR(l, width) {
            double s = get(scores, i * width + l) + bias[l];
            double q = first[i] <= l && l < last[i] ? exp(s - target) : 0;
            double residual = w * (q - (1 - g) * exp(s - all));
            wanted[2 + l] += residual;
            expect("residuals", get(found, i * width + l), residual, spread);
        }
    }
    FOR(l, 2 + width) expect("residuals' sums", sums[l], wanted[l], spread * n);
}

void check_softmax(ptrdiff_t n, ptrdiff_t width)
{
    check_spread(n, width, 4, 0.25);
    check_spread(n, width, 1000, 0);
}
