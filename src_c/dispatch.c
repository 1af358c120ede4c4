#include "primitives.h"
#include "targets.h"

extern const dj_primitives dj_baseline_f32, dj_baseline_f64;
#if DJ_X86
extern const dj_primitives dj_avx2_f32, dj_avx2_f64, dj_avx512_f32, dj_avx512_f64;
#endif

#if DJ_X86 && !defined(DJ_EMULATE)
/* __builtin_cpu_supports needs the compiler's own library, which clang-cl does not link. */
#include <cpuid.h>

static int has(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

/* The kinds of register that the operating system saves, as bits of XCR0. */
enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6 };

static unsigned saved_registers(void)
{
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
#ifdef __APPLE__
    /* macOS sets the AVX-512 bits for a thread on first use, so they would vary between runs. */
    low &= SAVES_AVX;
#endif
    return low;
}

int dj_best_isa(void)
{
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA))
        return DJ_BASELINE;
    unsigned saved = saved_registers();
    if (!has(saved, SAVES_AVX) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2))
        return DJ_BASELINE;
    unsigned avx512 = bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW;
    return has(saved, SAVES_AVX512) && has(b, avx512) ? DJ_AVX512 : DJ_AVX2;
}
#else
int dj_best_isa(void) { return DJ_X86 ? DJ_AVX512 : DJ_BASELINE; }
#endif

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
