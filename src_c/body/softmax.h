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

/* What `residuals` knows of a strip of rows. The class's own components and the others each get
 * a softmax under their own maximum, so neither underflows however wrong or right the row is, and
 * one exp an entry serves both. */
typedef struct {
    strip from, to, own_top, other_top, own, other;
} contest;

INLINE mask owns(vec from, vec to, vec column) { return (from <= column) & (to > column); }

/* Keeps subnormal numbers out of the transposed product. */
INLINE vec unless_tiny(vec r)
{
    return choose(larger(r, -r) < SMALLEST_NORMAL * (real)0x1p26, splat(0), r);
}

/* Replaces the scores by their exponentials, and finds the tops and the sums. */
static void narrow_contest(real *rows, ptrdiff_t count, ptrdiff_t width, const double *bias,
                           contest *c)
{
    strip s;
    fill_strip(&c->own_top, -INFINITY);
    fill_strip(&c->other_top, -INFINITY);
    for (ptrdiff_t l = 0; l < width; l++) {
        read_strip(&s, rows + l, width, count, 0);
        EACH_VECTOR(j) {
            mask mine = owns(c->from.v[j], c->to.v[j], splat(l));
            vec x = s.v[j] + (real)bias[l];
            c->own_top.v[j] = choose(mine & (x > c->own_top.v[j]), x, c->own_top.v[j]);
            c->other_top.v[j] = choose(~mine & (x > c->other_top.v[j]), x, c->other_top.v[j]);
        }
    }
    fill_strip(&c->own, 0);
    fill_strip(&c->other, 0);
    for (ptrdiff_t l = 0; l < width; l++) {
        read_strip(&s, rows + l, width, count, 0);
        EACH_VECTOR(j) {
            mask mine = owns(c->from.v[j], c->to.v[j], splat(l));
            vec top = choose(mine, c->own_top.v[j], c->other_top.v[j]);
            s.v[j] = vec_exp(s.v[j] + (real)bias[l] - top);
            c->own.v[j] += choose(mine, s.v[j], splat(0));
            c->other.v[j] += choose(mine, splat(0), s.v[j]);
        }
        write_strip(&s, rows + l, width, count);
    }
}

/* Multiplies the exponentials by `own` or `other`, and adds up the columns. */
static void narrow_settle(real *rows, ptrdiff_t count, ptrdiff_t width, const contest *c,
                          double *sums)
{
    for (ptrdiff_t l = 0; l < width; l++) {
        strip s;
        vec total = {0};
        read_strip(&s, rows + l, width, count, 0);
        EACH_VECTOR(j) {
            mask mine = owns(c->from.v[j], c->to.v[j], splat(l));
            total += s.v[j] = unless_tiny(s.v[j] * choose(mine, c->own.v[j], c->other.v[j]));
        }
        sums[l] += lane_sum(total);
        write_strip(&s, rows + l, width, count);
    }
}

/* The same two for wide rows. The exponentials go to `kept`, a whole number of vectors a row. */
static void wide_contest(const real *rows, ptrdiff_t count, row_shape r, const vec *bias,
                         const vec *columns, contest *c, vec *kept)
{
    const vec lowest = splat(-INFINITY);
    fill_strip(&c->own_top, 0);
    fill_strip(&c->other_top, 0);
    fill_strip(&c->own, 1);
    fill_strip(&c->other, 1);
    for (ptrdiff_t i = 0; i < count; i++) {
        vec own = lowest, other = lowest;
        ALONG(j, r) {
            mask mine = owns(splat(c->from.x[i]), splat(c->to.x[i]), columns[j]);
            vec x = kept[i * r.count + j] = part_of(rows + i * r.width, r, j) + bias[j];
            own = larger(choose(mine, x, lowest), own);
            other = larger(choose(mine, lowest, x), other);
        }
        c->own_top.x[i] = fold_max(own), c->other_top.x[i] = fold_max(other);
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        vec own = {0}, other = {0};
        ALONG(j, r) {
            mask mine = owns(splat(c->from.x[i]), splat(c->to.x[i]), columns[j]);
            vec *x = kept + i * r.count + j;
            *x = vec_exp(*x - choose(mine, splat(c->own_top.x[i]), splat(c->other_top.x[i])));
            own += (vec)((mask)once(*x, r, j) & mine);
            other += (vec)((mask)once(*x, r, j) & ~mine);
        }
        c->own.x[i] = fold_sum(own), c->other.x[i] = fold_sum(other);
    }
}

static void wide_settle(real *rows, ptrdiff_t count, row_shape r, const vec *columns,
                        const contest *c, const vec *kept, double *sums)
{
    vec totals[WIDE_VECTORS];
    ALONG(j, r) {
        vec total = {0};
        for (ptrdiff_t i = 0; i < count; i++) {
            mask mine = owns(splat(c->from.x[i]), splat(c->to.x[i]), columns[j]);
            vec factor = choose(mine, splat(c->own.x[i]), splat(c->other.x[i]));
            vec x = unless_tiny(kept[i * r.count + j] * factor);
            store(rows + i * r.width + start_of(r, j), LANES, x);
            total += x;
        }
        totals[j] = total;
    }
    flush(totals, r, sums);
}

/* Bounds the stack that a strip of wide rows takes: threads have little under musl. */
#define KEPT_VECTORS (32768 / DJ_VECTOR_BYTES)

static void residuals(void *scores, ptrdiff_t n, ptrdiff_t width, const double *bias,
                      const int32_t *first, const int32_t *last, const void *weights, double g,
                      double *sums)
{
    const row_shape r = shape_of(width);
    const int wide = is_wide(width);
    const ptrdiff_t step = wide ? smaller(STRIP, KEPT_VECTORS / r.count) : STRIP;
    vec biases[WIDE_VECTORS], columns[WIDE_VECTORS], kept[KEPT_VECTORS];
    if (wide) {
        spread_out(biases, bias, r);
        ALONG(j, r) for (int k = 0; k < LANES; k++) columns[j][k] = start_of(r, j) + k;
    }
    for (ptrdiff_t i = 0; i < n; i += step) {
        real *rows = (real *)scores + i * width;
        ptrdiff_t count = smaller(step, n - i);
        strip w;
        contest c;
        read_strip(&w, (const real *)weights + i, 1, count, 0);
        for (ptrdiff_t k = 0; k < STRIP; k++) {
            c.from.x[k] = k < count ? first[i + k] : 0;
            c.to.x[k] = k < count ? last[i + k] : width;
        }
        if (wide)
            wide_contest(rows, count, r, biases, columns, &c, kept);
        else
            narrow_contest(rows, count, width, bias, &c);

        EACH_VECTOR(j) {
            /* The log-odds against the class: -inf where it owns every component. */
            vec against = c.other_top.v[j] - c.own_top.v[j] + vec_log(c.other.v[j] / c.own.v[j]);
            vec loss = vec_softplus(against), wrong = vec_sigmoid(against);
            vec log_px = c.own_top.v[j] + vec_log(c.own.v[j]) + loss;
            sums[0] -= lane_sum(w.v[j] * loss);
            sums[1] += lane_sum(w.v[j] * log_px);
            c.own.v[j] = w.v[j] * ((real)g + (real)(1 - g) * wrong) / c.own.v[j];
            c.other.v[j] = w.v[j] * (real)(g - 1) * wrong / larger(c.other.v[j], splat(1));
        }

        if (wide)
            wide_settle(rows, count, r, columns, &c, kept, sums + 2);
        else
            narrow_settle(rows, count, width, &c, sums + 2);
    }
}
