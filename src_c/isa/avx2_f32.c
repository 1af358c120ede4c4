#include "../targets.h"
#if DJ_X86
#define DJ_TABLE dj_avx2_f32
#define DJ_REAL_BITS 32
#define DJ_VECTOR_BYTES 32
#define DJ_FEATURES "avx2,fma"
#include "../body/all.h"
#endif
