/* exp, log and their relatives on vectors, to a few units in the last place. */

#if DJ_REAL_BITS == 32
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define EXP_MIN -69.0f
#define EXP_MAX 88.0f
#define EXP_DEGREE 5
#define LOG_TERMS 5
#define SMALLEST_NORMAL 0x1p-126f
#else
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define EXP_MIN -650.0
#define EXP_MAX 709.0
#define EXP_DEGREE 13
#define LOG_TERMS 11
#define SMALLEST_NORMAL 0x1p-1022
#endif

/* ln 2 in two parts; the first has so few bits that an exponent times it is exact. */
#define LN2_HIGH ((real)0.693145751953125)
#define LN2_LOW ((real)1.42860682030941723212e-6)
/* Adding this leaves a small number's nearest integer in the low bits. */
#define ROUNDER ((real)(3LL << (MANTISSA_BITS - 1)))

/* exp(x) for x from EXP_MIN to EXP_MAX. */
INLINE vec exp_in_range(vec x)
{
#if DJ_REAL_BITS == 32
    /* Fitted to exp on |r| <= log(2) / 2, with exp(0) exact. */
    static const real series[] = {
        1, 0.999999705, 0.499991461, 0.166676401, 0.0418983908, 0.0082902295};
#else
    static const real series[] = {
        1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320,
        1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
#endif
    vec rounded = x * (real)1.44269504088896340736 + (ROUNDER + EXPONENT_BIAS);
    vec n = rounded - (ROUNDER + EXPONENT_BIAS);
    vec r = x - n * LN2_HIGH - n * LN2_LOW;
    vec sum = splat(series[EXP_DEGREE]);
    DJ_UNROLL
    for (int k = EXP_DEGREE - 1; k >= 0; k--)
        sum = sum * r + series[k];
    return sum * (vec)((bits)rounded << MANTISSA_BITS);
}

/* exp(max(x, EXP_MIN)), for x below EXP_MAX. */
INLINE vec exp_clamped(vec x) { return exp_in_range(vec_max(splat(EXP_MIN), x)); }

/* Gives infinity above EXP_MAX, and 0 below EXP_MIN. That is well before subnormal numbers,
 * whose slow arithmetic would stall the products that follow. */
INLINE vec vec_exp(vec x)
{
    vec result = (vec)((mask)exp_clamped(x) & ~(x < EXP_MIN));
    return blend(x > EXP_MAX, splat(INFINITY), result);
}

/* log((1 + s) / (1 - s)), for |s| <= 0.172. */
INLINE vec log_series(vec s)
{
    vec square = s * s, sum = splat((real)2 / (2 * LOG_TERMS - 1));
    DJ_UNROLL
    for (int k = LOG_TERMS - 2; k >= 0; k--)
        sum = sum * square + (real)2 / (2 * k + 1);
    return s * sum;
}

INLINE vec vec_log(vec x)
{
    mask subnormal = x < SMALLEST_NORMAL;
    vec normal = blend(subnormal, x * (real)0x1p60, x);
    /* Split into 2^exponent * m, with m between sqrt(1/2) and sqrt(2). */
    bits offset = (bits)splat(1) - (bits)splat((real)0.70710678118654752440);
    bits field = ((bits)normal + offset) >> MANTISSA_BITS;
    vec m = (vec)((bits)normal - ((field - EXPONENT_BIAS) << MANTISSA_BITS));
    vec exponent = (vec)(field + (bits)splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS);
    exponent -= blend(subnormal, splat(60), splat(0));
    vec result = exponent * LN2_HIGH + (log_series((m - 1) / (m + 1)) + exponent * LN2_LOW);
    result = blend(x < (real)INFINITY, result, x);
    return blend(x == 0, splat(-INFINITY), blend(x < 0, splat(NAN), result));
}

/* log(1 + x) for x in [0, 1], accurate for small x too. */
INLINE vec vec_log1p(vec x)
{
    mask high = x > (real)0.41421356;
    vec s = blend(high, x - 1, x) / blend(high, x + 3, x + 2);
    return log_series(s) + blend(high, splat(LN2_HIGH + LN2_LOW), splat(0));
}

INLINE vec vec_softplus(vec x)
{
    return vec_max(x, splat(0)) + vec_log1p(vec_exp(-vec_max(x, -x)));
}

INLINE vec vec_sigmoid(vec x) { return 1 / (1 + vec_exp(-x)); }

/* floor(log2(x)) of a normal x > 0, and -EXPONENT_BIAS for zero. */
INLINE vec exponent_of(vec x)
{
    return (vec)(((bits)x >> MANTISSA_BITS) + (bits)splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS);
}

/* 2^n for a whole n up to EXPONENT_BIAS, and 0 where that would be subnormal. */
INLINE vec power_of_two(vec n)
{
    bits biased = (bits)(n + (ROUNDER + EXPONENT_BIAS));
    return (vec)((biased << MANTISSA_BITS) & (bits)(n > -EXPONENT_BIAS));
}

#define DEFINE_MAP(name, function)                                                   \
    static void name(const void *x, ptrdiff_t n, void *out)                          \
    {                                                                                \
        ptrdiff_t i = 0;                                                             \
        for (; i + LANES <= n; i += LANES)                                           \
            store((real *)out + i, LANES, function(load((const real *)x + i, LANES))); \
        if (i < n)                                                                   \
            store((real *)out + i, n - i, function(load((const real *)x + i, n - i))); \
    }

DEFINE_MAP(array_exp, vec_exp)
DEFINE_MAP(array_log, vec_log)
