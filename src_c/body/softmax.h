/* Row-wise logsumexp, and the gradient of the objective with respect to the scores. */

static void logsumexp(const void *scores, ptrdiff_t n, ptrdiff_t width, void *out)
{
    for (ptrdiff_t i = 0; i < n; i += TILE) {
        const real *rows = (const real *)scores + i * width;
        ptrdiff_t count = min_size(TILE, n - i);
        tile s, row_max, total;
        fill_tile(&row_max, -INFINITY);
        fill_tile(&total, 0);
        for (ptrdiff_t l = 0; l < width; l++) {
            read_tile(&s, rows + l, width, count, 0);
            EACH_VECTOR(j) row_max.v[j] = vec_max(s.v[j], row_max.v[j]);
        }
        /* An infinite maximum would turn the differences into NaN. */
        EACH_VECTOR(j)
            row_max.v[j] = blend(row_max.v[j] - row_max.v[j] == 0, row_max.v[j], splat(0));
        for (ptrdiff_t l = 0; l < width; l++) {
            read_tile(&s, rows + l, width, count, 0);
            EACH_VECTOR(j) total.v[j] += vec_exp(s.v[j] - row_max.v[j]);
        }
        EACH_VECTOR(j) s.v[j] = row_max.v[j] + vec_log(total.v[j]);
        write_tile(&s, (real *)out + i, 1, count);
    }
}

/* Two softmaxes for each row of a tile: over its target class's components, [from, to), and over
 * the others. Each has its own maximum, so neither underflows, and one exp an entry serves both.
 * `target` and `other` hold the sums, and then the factors that scale the exponentials. */
typedef struct {
    tile from, to, target_max, other_max, target, other;
} split_softmax;

INLINE mask in_range(vec from, vec to, vec column) { return (from <= column) & (to > column); }

/* Keeps subnormal numbers out of the transposed product. */
INLINE vec flush_to_zero(vec r)
{
    return blend(vec_max(r, -r) < SMALLEST_NORMAL * (real)0x1p26, splat(0), r);
}

/* Replaces the scores by their exponentials, and finds the maxima and the sums. */
static void narrow_exp(real *rows, ptrdiff_t count, ptrdiff_t width, const double *bias,
                       split_softmax *c)
{
    tile s;
    fill_tile(&c->target_max, -INFINITY);
    fill_tile(&c->other_max, -INFINITY);
    for (ptrdiff_t l = 0; l < width; l++) {
        read_tile(&s, rows + l, width, count, 0);
        EACH_VECTOR(j) {
            mask is_target = in_range(c->from.v[j], c->to.v[j], splat(l));
            vec x = s.v[j] + (real)bias[l];
            c->target_max.v[j] = blend(is_target & (x > c->target_max.v[j]), x, c->target_max.v[j]);
            c->other_max.v[j] = blend(~is_target & (x > c->other_max.v[j]), x, c->other_max.v[j]);
        }
    }
    fill_tile(&c->target, 0);
    fill_tile(&c->other, 0);
    for (ptrdiff_t l = 0; l < width; l++) {
        read_tile(&s, rows + l, width, count, 0);
        EACH_VECTOR(j) {
            mask is_target = in_range(c->from.v[j], c->to.v[j], splat(l));
            vec row_max = blend(is_target, c->target_max.v[j], c->other_max.v[j]);
            s.v[j] = vec_exp(s.v[j] + (real)bias[l] - row_max);
            c->target.v[j] += blend(is_target, s.v[j], splat(0));
            c->other.v[j] += blend(is_target, splat(0), s.v[j]);
        }
        write_tile(&s, rows + l, width, count);
    }
}

/* Multiplies the exponentials by `target` or `other`, and adds up the columns. */
static void narrow_scale(real *rows, ptrdiff_t count, ptrdiff_t width, const split_softmax *c,
                         double *sums)
{
    for (ptrdiff_t l = 0; l < width; l++) {
        tile s;
        vec total = {0};
        read_tile(&s, rows + l, width, count, 0);
        EACH_VECTOR(j) {
            mask is_target = in_range(c->from.v[j], c->to.v[j], splat(l));
            vec factor = blend(is_target, c->target.v[j], c->other.v[j]);
            total += s.v[j] = flush_to_zero(s.v[j] * factor);
        }
        sums[l] += sum_in_double(total);
        write_tile(&s, rows + l, width, count);
    }
}

/* The same two for wide rows. The exponentials go to `exps`, a whole number of vectors a row. */
static void wide_exp(const real *rows, ptrdiff_t count, row_shape r, const vec *bias,
                     const vec *columns, split_softmax *c, vec *exps)
{
    const vec lowest = splat(-INFINITY);
    fill_tile(&c->target_max, 0);
    fill_tile(&c->other_max, 0);
    fill_tile(&c->target, 1);
    fill_tile(&c->other, 1);
    for (ptrdiff_t i = 0; i < count; i++) {
        vec target = lowest, other = lowest;
        EACH_PART(j, r) {
            mask is_target = in_range(splat(c->from.x[i]), splat(c->to.x[i]), columns[j]);
            vec x = exps[i * r.count + j] = part_of(rows + i * r.width, r, j) + bias[j];
            target = vec_max(blend(is_target, x, lowest), target);
            other = vec_max(blend(is_target, lowest, x), other);
        }
        c->target_max.x[i] = reduce_max(target), c->other_max.x[i] = reduce_max(other);
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        vec target = {0}, other = {0};
        EACH_PART(j, r) {
            mask is_target = in_range(splat(c->from.x[i]), splat(c->to.x[i]), columns[j]);
            vec *x = exps + i * r.count + j;
            vec row_max = blend(is_target, splat(c->target_max.x[i]), splat(c->other_max.x[i]));
            *x = vec_exp(*x - row_max);
            target += (vec)((mask)without_overlap(*x, r, j) & is_target);
            other += (vec)((mask)without_overlap(*x, r, j) & ~is_target);
        }
        c->target.x[i] = reduce_sum(target), c->other.x[i] = reduce_sum(other);
    }
}

static void wide_scale(real *rows, ptrdiff_t count, row_shape r, const vec *columns,
                       const split_softmax *c, const vec *exps, double *sums)
{
    vec totals[WIDE_VECTORS];
    EACH_PART(j, r) {
        vec total = {0};
        for (ptrdiff_t i = 0; i < count; i++) {
            mask is_target = in_range(splat(c->from.x[i]), splat(c->to.x[i]), columns[j]);
            vec factor = blend(is_target, splat(c->target.x[i]), splat(c->other.x[i]));
            vec x = flush_to_zero(exps[i * r.count + j] * factor);
            store(rows + i * r.width + start_of(r, j), LANES, x);
            total += x;
        }
        totals[j] = total;
    }
    flush_sums(totals, r, sums);
}

/* Bounds the stack that a tile of wide rows takes: threads have little under musl. */
#define MAX_EXP_VECTORS (32768 / DJ_VECTOR_BYTES)

static void residuals(void *scores, ptrdiff_t n, ptrdiff_t width, const double *bias,
                      const int32_t *first, const int32_t *last, const void *sample_weight,
                      double g, double *sums)
{
    const row_shape r = shape_of(width);
    const int wide = is_wide(width);
    const ptrdiff_t step = wide ? min_size(TILE, MAX_EXP_VECTORS / r.count) : TILE;
    vec biases[WIDE_VECTORS], columns[WIDE_VECTORS], exps[MAX_EXP_VECTORS];
    if (wide) {
        load_columns(biases, bias, r);
        EACH_PART(j, r) for (int k = 0; k < LANES; k++) columns[j][k] = start_of(r, j) + k;
    }
    for (ptrdiff_t i = 0; i < n; i += step) {
        real *rows = (real *)scores + i * width;
        ptrdiff_t count = min_size(step, n - i);
        tile w;
        split_softmax c;
        read_tile(&w, (const real *)sample_weight + i, 1, count, 0);
        for (ptrdiff_t k = 0; k < TILE; k++) {
            c.from.x[k] = k < count ? first[i + k] : 0;
            c.to.x[k] = k < count ? last[i + k] : width;
        }
        if (wide)
            wide_exp(rows, count, r, biases, columns, &c, exps);
        else
            narrow_exp(rows, count, width, bias, &c);

        EACH_VECTOR(j) {
            /* The log-odds against the target: -inf if that is every component. */
            vec log_odds =
                c.other_max.v[j] - c.target_max.v[j] + vec_log(c.other.v[j] / c.target.v[j]);
            vec loss = vec_softplus(log_odds), p_other = vec_sigmoid(log_odds);
            vec log_px = c.target_max.v[j] + vec_log(c.target.v[j]) + loss;
            sums[0] -= sum_in_double(w.v[j] * loss);
            sums[1] += sum_in_double(w.v[j] * log_px);
            c.target.v[j] = w.v[j] * ((real)g + (real)(1 - g) * p_other) / c.target.v[j];
            c.other.v[j] = w.v[j] * (real)(g - 1) * p_other / vec_max(c.other.v[j], splat(1));
        }

        if (wide)
            wide_scale(rows, count, r, columns, &c, exps, sums + 2);
        else
            narrow_scale(rows, count, width, &c, sums + 2);
    }
}
