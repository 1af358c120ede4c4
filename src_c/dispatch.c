#include "primitives.h"
#include "targets.h"

extern const dj_primitives dj_baseline_f32, dj_baseline_f64;
#if DJ_X86
extern const dj_primitives dj_avx2_f32, dj_avx2_f64, dj_avx512_f32, dj_avx512_f64;
#endif

int dj_best_isa(void)
{
#if DJ_X86 && defined(DJ_EMULATE)
    return DJ_AVX512;
#elif DJ_X86
    /* These also ask whether the operating system saves the wide registers. */
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        int wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
        return wide ? DJ_AVX512 : DJ_AVX2;
    }
#endif
    return DJ_BASELINE;
}

const dj_primitives *dj_primitives_for(int isa, int is_double)
{
#if DJ_X86
    if (isa == DJ_AVX512)
        return is_double ? &dj_avx512_f64 : &dj_avx512_f32;
    if (isa == DJ_AVX2)
        return is_double ? &dj_avx2_f64 : &dj_avx2_f32;
#endif
    (void)isa;
    return is_double ? &dj_baseline_f64 : &dj_baseline_f32;
}
