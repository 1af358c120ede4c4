/* Compares the primitives with scalar loops in double. It needs no Python, so it also runs under
 * an emulator. Arrays have exactly their size, so that a sanitizer sees any step past the end. */
#ifndef DJ_CHECK_H
#define DJ_CHECK_H

#include <math.h>

#include "../../src_c/primitives.h"

#define FOR(i, n) for (ptrdiff_t i = 0; i < (n); i++)
#define COUNT(array) ((ptrdiff_t)(sizeof(array) / sizeof *(array)))
#define NEW(type, n) ((type *)zeros((n) * sizeof(type)))

/* The table under test, and its precision. */
extern const dj_primitives *table;
extern int is_double;

/* Memory lasts until the next case begins. */
void begin(ptrdiff_t n, ptrdiff_t width);
void *zeros(size_t bytes);

double uniform(double low, double high);
double *doubles(ptrdiff_t n, double low, double high);
/* Arrays of the table's precision. */
void *reals(ptrdiff_t n, double low, double high);
void *copy(const void *array, ptrdiff_t n);
double get(const void *array, ptrdiff_t i);
void set(void *array, ptrdiff_t i, double value);

/* Allows a few roundings of a number as large as `scale`. */
void expect(const char *what, double found, double wanted, double scale);
double log_add(double a, double b);

void check_elementary(void);
void check_products(ptrdiff_t n, ptrdiff_t width);
void check_softmax(ptrdiff_t n, ptrdiff_t width);
void check_tables(ptrdiff_t n, ptrdiff_t width);
void check_gaussian(ptrdiff_t n, ptrdiff_t width);
void check_lbfgs(ptrdiff_t size, int n_pairs);
void check_dual_cd(ptrdiff_t n, ptrdiff_t width);
void check_hinge(ptrdiff_t n, ptrdiff_t width, ptrdiff_t run_length, int wide);
void check_multinomial(ptrdiff_t n, ptrdiff_t width);
void check_hmm(ptrdiff_t n, ptrdiff_t n_states);
void check_profile(ptrdiff_t n, ptrdiff_t length, int unscaled);

#endif
