#define DJ_TABLE dj_baseline_f64
#define DJ_REAL_BITS 64
#define DJ_VECTOR_BYTES 16
#include "../body/all.h"
