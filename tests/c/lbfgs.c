#include "check.h"

void check_lbfgs(ptrdiff_t size, int n_pairs)
{
    begin(size, n_pairs);
    const ptrdiff_t stride = size + 3, all = (n_pairs - 1) * stride + size;
    const int slot = n_pairs / 2;
    void *steps = reals(all, -1, 1), *grad_diffs = reals(all, -1, 1);
    void *scaling = reals(size, 0.5, 2), *gradient = reals(size, -1, 1);
    dj_lbfgs_history h = {size, stride, n_pairs, copy(steps, all),
                          copy(grad_diffs, all), scaling, gradient};

    double *a = doubles(n_pairs, -1, 1), *b = doubles(n_pairs, -1, 1), c = -0.6;
    void *x = reals(size, -1, 1), *trial = reals(size, 9, 9), *previous = reals(size, -1, 1);
    table->lbfgs_step(&h, a, b, c, slot, x, trial);
    double *dots = doubles(4 * n_pairs + 1, 1, 1), *wanted = doubles(4 * n_pairs + 1, 1, 1);
    table->lbfgs_update(&h, previous, slot, dots);

    FOR(i, size) {
        double p = get(scaling, i), g = get(gradient, i), y = g - get(previous, i);
        double step = p * c * g;
        FOR(k, n_pairs)
            step += a[k] * get(steps, k * stride + i) + p * b[k] * get(grad_diffs, k * stride + i);
        expect("lbfgs_step", get(trial, i), get(x, i) + step, 2 + n_pairs);
        set(steps, slot * stride + i, step);
        set(grad_diffs, slot * stride + i, y);
        FOR(k, n_pairs) {
            double s = get(steps, k * stride + i), diff = get(grad_diffs, k * stride + i);
            double terms[] = {s * g, s * y, diff * p * g, diff * p * y};
            FOR(j, 4) wanted[4 * k + j] += terms[j];
        }
        wanted[4 * n_pairs] += g * p * g;
    }
    FOR(i, all) {
        expect("lbfgs_step's history", get(h.steps, i), get(steps, i), 2 + n_pairs);
        expect("lbfgs_update's history", get(h.grad_diffs, i), get(grad_diffs, i), 1);
    }
    FOR(k, 4 * n_pairs + 1) expect("lbfgs_update", dots[k], wanted[k], 8 * size);
}
