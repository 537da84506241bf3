/* The few float primitives that differ between instruction sets. All else uses the compiler's vector types.
 * The build switches contraction off, so a result's rounding never depends on how a loop was unrolled. */
#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__ /* PERF: given a count, Clang unrolls before it has inlined, and then keeps the sums in memory. */
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

#if defined(OL_PORTABLE)
#define LANES 4
#elif defined(__AVX512BW__)
#include <immintrin.h>
#define LANES 16
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#define X86(name) _mm256_##name
#else
#include <arm_neon.h>
#define LANES 4
#define NEON
#endif

typedef float vf __attribute__((vector_size(LANES * 4)));
typedef int32_t vi __attribute__((vector_size(LANES * 4)));
typedef uint32_t vu __attribute__((vector_size(LANES * 4)));

INLINE vf load(const float *p) { vf v; memcpy(&v, p, sizeof v); return v; }
INLINE vi load_words(const void *p) { vi v; memcpy(&v, p, sizeof v); return v; }
INLINE void store(float *p, vf v) { memcpy(p, &v, sizeof v); }
INLINE vf splat(float x) { return x - (vf){0}; }
INLINE vf choose(vi mask, vf yes, vf no) { return (vf)((mask & (vi)yes) | (~mask & (vi)no)); }
INLINE vf magnitude(vf x) { return (vf)((vi)x & 0x7fffffff); }
INLINE vi iota(void) { return load_words((const int32_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}); }

/* The first n lanes, where n may be more than there are. */
INLINE vf load_some(const float *p, size_t n) {
    if (n >= LANES) return load(p);
#if LANES == 16 /* PERF: a call of memcpy, even one that is never made, costs the loop around it its registers. */
    return _mm512_maskz_loadu_ps((1u << n) - 1, p);
#elif LANES == 8
    return _mm256_maskload_ps(p, (__m256i)(iota() < (int32_t)n));
#else
    float some[LANES] = {0};
    memcpy(some, p, n * sizeof *p);
    return load(some);
#endif
}

INLINE void store_some(float *p, vf v, size_t n) {
    if (n >= LANES) store(p, v);
#if LANES == 16
    else _mm512_mask_storeu_ps(p, (1u << n) - 1, v);
#else
    else for (size_t i = 0; i < n; i++) p[i] = v[i];
#endif
}

/* fused: a * b + c. larger: b if either is NaN. swapped: lane i becomes lane i ^ stride. */
#ifdef X86
INLINE vf fused(vf a, vf b, vf c) { return X86(fmadd_ps)(a, b, c); }
INLINE vf larger(vf a, vf b) { return X86(max_ps)(a, b); }
#if LANES == 16
INLINE vf swapped(vf v, int stride) { return _mm512_permutexvar_ps((__m512i)(iota() ^ stride), v); }
#else
INLINE vf swapped(vf v, int stride) { return _mm256_permutevar8x32_ps(v, (__m256i)(iota() ^ stride)); }
#endif
#else
#ifdef NEON
INLINE vf fused(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
#else
INLINE vf fused(vf a, vf b, vf c) { return a * b + c; }
#endif
INLINE vf larger(vf a, vf b) { return choose(a > b, a, b); }
INLINE vf swapped(vf v, int stride) { return (vf){v[stride], v[1 ^ stride], v[2 ^ stride], v[3 ^ stride]}; }
#endif

INLINE float total(vf v) {
    UNROLL for (int stride = 1; stride < LANES; stride *= 2) v += swapped(v, stride);
    return v[0];
}

INLINE float largest(vf v) {
    UNROLL for (int stride = 1; stride < LANES; stride *= 2) v = larger(v, swapped(v, stride));
    return v[0];
}

/* Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits. */
#define ROUNDER 12582912.0f
INLINE vi nearest(vf x) { return (vi)((vu)(x + ROUNDER) - (vu)splat(ROUNDER)); }
