#include "../targets.h"
#if DJ_X86
#define DJ_TABLE dj_avx512_f32
#define DJ_REAL_BITS 32
#define DJ_VECTOR_BYTES 64
#define DJ_FEATURES "avx2,fma,avx512f,avx512vl,avx512dq,avx512bw"
#include "../body/all.h"
#endif
