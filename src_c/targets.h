/* Compiles the rest of a file for an instruction set, with no flag from the build. */
#ifndef DJ_TARGETS_H
#define DJ_TARGETS_H

#if !defined(__GNUC__) && !defined(__clang__)
#error "djcore needs GCC or Clang: its primitives use their vector extensions."
#endif

#if defined(__x86_64__)
#define DJ_X86 1
#else
#define DJ_X86 0
#endif

#define DJ_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define DJ_BEGIN_TARGET(features) \
    DJ_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define DJ_END_TARGET DJ_PRAGMA(clang attribute pop)
#else
#define DJ_BEGIN_TARGET(features) DJ_PRAGMA(GCC push_options) DJ_PRAGMA(GCC target(features))
#define DJ_END_TARGET DJ_PRAGMA(GCC pop_options)
#endif

/* Inlining and unrolling make a copy of each loop for every width. With a sanitizer's checks in
 * all the copies, one file takes many minutes to compile. */
#ifdef DJ_CHECKED
#define INLINE static inline
#define DJ_UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define DJ_UNROLL DJ_PRAGMA(unroll)
#else
#define DJ_UNROLL DJ_PRAGMA(GCC unroll 16)
#endif
#endif

#endif
