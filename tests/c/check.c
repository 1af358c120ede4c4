#include "check.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const dj_primitives *table;
int is_double;

static void *owned[256];
static long n_owned, n_compared, n_wrong, case_rows, case_width;

void begin(ptrdiff_t n, ptrdiff_t width)
{
    while (n_owned)
        free(owned[--n_owned]);
    case_rows = (long)n, case_width = (long)width;
}

void *zeros(size_t bytes)
{
    if (n_owned == COUNT(owned) || !(owned[n_owned] = calloc(bytes ? bytes : 1, 1)))
        abort();
    return owned[n_owned++];
}

double uniform(double low, double high)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return low + (high - low) * (double)(state >> 11) * 0x1p-53;
}

double *doubles(ptrdiff_t n, double low, double high)
{
    double *array = NEW(double, n);
    FOR(i, n) array[i] = uniform(low, high);
    return array;
}

static size_t real_bytes(ptrdiff_t n) { return n * (is_double ? sizeof(double) : sizeof(float)); }

void *reals(ptrdiff_t n, double low, double high)
{
    void *array = zeros(real_bytes(n));
    FOR(i, n) set(array, i, uniform(low, high));
    return array;
}

void *copy(const void *array, ptrdiff_t n)
{
    return memcpy(zeros(real_bytes(n)), array, real_bytes(n));
}

double get(const void *array, ptrdiff_t i)
{
    return is_double ? ((const double *)array)[i] : ((const float *)array)[i];
}

void set(void *array, ptrdiff_t i, double value)
{
    if (is_double)
        ((double *)array)[i] = value;
    else
        ((float *)array)[i] = (float)value;
}

void expect(const char *what, double found, double wanted, double scale)
{
    double allowed = 8 * (is_double ? DBL_EPSILON : FLT_EPSILON) * fabs(scale);
    int right = isnan(wanted)   ? isnan(found)
                : isinf(wanted) ? found == wanted
                                : fabs(found - wanted) <= allowed;
    n_compared++;
    if (!right && n_wrong++ < 20)
        printf("%s, %ld x %ld: %.17g, not %.17g\n", what, case_rows, case_width, found, wanted);
}

double log_add(double a, double b)
{
    return a == -INFINITY ? b : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static void check_all(void)
{
    /* Either side of each vector size, panel and tile, and every count of vectors in a panel. */
    static const int widths[] = {1,  2,  3,  4,  5,  7,  8,  9,   11,  13,  15,  16,  17,  21, 27,
                                 31, 32, 33, 45, 53, 64, 65, 90, 100, 128, 129, 256, 257, 300};
    static const int rows[] = {0, 1, 5, 64, 131};
    static const int sizes[] = {1, 2, 3, 4, 7, 8, 9, 16, 17, 32, 37, 70};
    static const int lengths[] = {1, 2, 31, 33, 300};
    check_elementary();
    FOR(i, COUNT(rows)) FOR(j, COUNT(widths)) {
        check_gaussian(rows[i], widths[j]);
        check_products(rows[i], widths[j]);
        check_softmax(rows[i], widths[j]);
        check_tables(rows[i], widths[j]);
        check_dual_cd(rows[i], widths[j]);
        check_multinomial(rows[i], widths[j]);
    }
    FOR(j, COUNT(sizes)) check_lbfgs(sizes[j], 1 + j % 5);
    check_lbfgs(8209, DJ_MAX_PAIRS);
    if (!is_double)
        FOR(i, COUNT(rows)) FOR(j, 7) FOR(wide, 4) {
            static const ptrdiff_t lanes[] = {1, 4, 8, 16, 32, 48, 64};
            check_hinge(rows[i], lanes[j], 1, (int)wide);
            check_hinge(rows[i], lanes[j], 7, (int)wide);
        }
    if (is_double)
        FOR(i, COUNT(lengths)) FOR(j, COUNT(sizes)) {
            check_hmm(lengths[i], sizes[j]);
            check_profile(lengths[i], sizes[j], 0);
            if (lengths[i] < 100)
                check_profile(lengths[i], sizes[j], 1);
        }
    begin(0, 0);
}

/* With an argument, it checks only that this is the widest instruction set found. */
int main(int argc, char **argv)
{
    static const char *names[] = {"baseline", "avx2", "avx512"};
    if (argc > 1) {
        printf("found %s, and expected %s\n", names[dj_best_isa()], argv[1]);
        return strcmp(names[dj_best_isa()], argv[1]) != 0;
    }
    int failed = 0;
    for (int isa = DJ_BASELINE; isa <= dj_best_isa(); isa++)
        for (is_double = 0; is_double < 2; is_double++) {
            table = dj_primitives_for(isa, is_double);
            n_compared = n_wrong = 0;
            check_all();
            printf("%s float%d: %ld of %ld numbers wrong\n", names[isa], is_double ? 64 : 32,
                   n_wrong, n_compared);
            failed |= n_wrong > 0;
        }
    return failed;
}
