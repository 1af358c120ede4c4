/* Row-wise logsumexp, and the gradient of the objective with respect to the scores. */

INLINE void fill_strip(strip *s, real value) { EACH_VECTOR(j) s->v[j] = splat(value); }

static void logsumexp(const void *scores, ptrdiff_t n, ptrdiff_t width, void *out)
{
    for (ptrdiff_t i = 0; i < n; i += STRIP) {
        const real *rows = (const real *)scores + i * width;
        ptrdiff_t count = smaller(STRIP, n - i);
        strip s, top, total;
        fill_strip(&top, -INFINITY);
        fill_strip(&total, 0);
        for (ptrdiff_t l = 0; l < width; l++) {
            read_strip(&s, rows + l, width, count, 0);
            EACH_VECTOR(j) top.v[j] = larger(s.v[j], top.v[j]);
        }
        /* An infinite top would turn the differences into NaN. */
        EACH_VECTOR(j) top.v[j] = choose(top.v[j] - top.v[j] == 0, top.v[j], splat(0));
        for (ptrdiff_t l = 0; l < width; l++) {
            read_strip(&s, rows + l, width, count, 0);
            EACH_VECTOR(j) total.v[j] += vec_exp(s.v[j] - top.v[j]);
        }
        EACH_VECTOR(j) s.v[j] = top.v[j] + vec_log(total.v[j]);
        write_strip(&s, (real *)out + i, 1, count);
    }
}

INLINE mask owns(const strip *first, const strip *last, int j, ptrdiff_t l)
{
    return (first->v[j] <= (real)l) & (last->v[j] > (real)l);
}

/* The class's own components and the others each get a softmax under their own maximum, so
 * neither underflows however wrong or right the row is, and one exp an entry serves both. */
static void residuals(void *scores, ptrdiff_t n, ptrdiff_t width, const double *bias,
                      const int32_t *first, const int32_t *last, const void *weights, double g,
                      double *sums)
{
    for (ptrdiff_t i = 0; i < n; i += STRIP) {
        real *rows = (real *)scores + i * width;
        ptrdiff_t count = smaller(STRIP, n - i);
        strip s, w, from, to, own_top, other_top, own, other;
        read_strip(&w, (const real *)weights + i, 1, count, 0);
        for (ptrdiff_t k = 0; k < STRIP; k++) {
            from.x[k] = k < count ? first[i + k] : 0;
            to.x[k] = k < count ? last[i + k] : width;
        }

        fill_strip(&own_top, -INFINITY);
        fill_strip(&other_top, -INFINITY);
        for (ptrdiff_t l = 0; l < width; l++) {
            read_strip(&s, rows + l, width, count, 0);
            EACH_VECTOR(j) {
                mask mine = owns(&from, &to, j, l);
                vec x = s.v[j] + (real)bias[l];
                own_top.v[j] = choose(mine & (x > own_top.v[j]), x, own_top.v[j]);
                other_top.v[j] = choose(~mine & (x > other_top.v[j]), x, other_top.v[j]);
            }
        }

        fill_strip(&own, 0);
        fill_strip(&other, 0);
        for (ptrdiff_t l = 0; l < width; l++) {
            read_strip(&s, rows + l, width, count, 0);
            EACH_VECTOR(j) {
                mask mine = owns(&from, &to, j, l);
                vec top = choose(mine, own_top.v[j], other_top.v[j]);
                s.v[j] = vec_exp(s.v[j] + (real)bias[l] - top);
                own.v[j] += choose(mine, s.v[j], splat(0));
                other.v[j] += choose(mine, splat(0), s.v[j]);
            }
            write_strip(&s, rows + l, width, count);
        }

        EACH_VECTOR(j) {
            /* The log-odds against the class: -inf where it owns every component. */
            vec against = other_top.v[j] - own_top.v[j] + vec_log(other.v[j] / own.v[j]);
            vec loss = vec_softplus(against), wrong = vec_sigmoid(against);
            vec log_px = own_top.v[j] + vec_log(own.v[j]) + loss;
            sums[0] -= lane_sum(w.v[j] * loss);
            sums[1] += lane_sum(w.v[j] * log_px);
            own.v[j] = w.v[j] * ((real)g + (real)(1 - g) * wrong) / own.v[j];
            other.v[j] = w.v[j] * (real)(g - 1) * wrong / larger(other.v[j], splat(1));
        }

        for (ptrdiff_t l = 0; l < width; l++) {
            vec total = {0};
            read_strip(&s, rows + l, width, count, 0);
            EACH_VECTOR(j) {
                vec r = s.v[j] * choose(owns(&from, &to, j, l), own.v[j], other.v[j]);
                /* Keeps subnormal numbers out of the transposed product. */
                s.v[j] = choose(larger(r, -r) < SMALLEST_NORMAL * (real)0x1p26, splat(0), r);
                total += s.v[j];
            }
            sums[2 + l] += lane_sum(total);
            write_strip(&s, rows + l, width, count);
        }
    }
}
