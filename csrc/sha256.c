#include "sha256.h"

#include <string.h>

#if defined(__x86_64__) && defined(__GNUC__)
#define X86 1
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__GNUC__) && (defined(__linux__) || defined(__APPLE__))
#define ARM 1
#include <arm_neon.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif
#endif

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* The first 32 fractional bits of the cube roots of the first 64 primes, and of the square roots of the first 8. */
static const uint32_t K[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};
static const uint32_t INITIAL[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

static inline uint32_t rotate(uint32_t x, int n) { return x >> n | x << (32 - n); }

/* Keeps the compiler from reordering a sum: we add the terms in the order in which they become ready. */
static inline uint32_t settled(uint32_t x) {
#ifdef __GNUC__
    __asm__("" : "+r"(x));
#endif
    return x;
}

/* Round t, where `wk` is its message word plus K[t]. The working variables a..h rotate through v[8] by index, so
 * with the loops unrolled they stay in registers and none is ever moved. */
INLINE void mix(uint32_t v[8], int t, uint32_t wk) {
    uint32_t a = v[-t & 7], b = v[(1 - t) & 7], c = v[(2 - t) & 7];
    uint32_t e = v[(4 - t) & 7], f = v[(5 - t) & 7], g = v[(6 - t) & 7];
    uint32_t sum = settled(settled(v[(7 - t) & 7] + wk) + (g ^ (e & (f ^ g))));
    sum = settled(sum + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)));
    v[(3 - t) & 7] += sum;
    v[(7 - t) & 7] = settled(sum + (b ^ ((a ^ b) & (b ^ c)))) + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22));
}

static void blocks_portable(uint32_t state[8], const uint8_t *data, size_t count) {
    for (; count; count--) {
        uint32_t w[16], v[8];
        memcpy(v, state, sizeof v);
#pragma GCC unroll 64
        for (int t = 0; t < 64; t++) {
            if (t < 16) {
                w[t] = (uint32_t)data[0] << 24 | (uint32_t)data[1] << 16 | (uint32_t)data[2] << 8 | data[3];
                data += 4;
            } else {
                uint32_t x = w[(t - 15) & 15], y = w[(t - 2) & 15];
                w[t & 15] += w[(t - 7) & 15] + (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) +
                             (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
            }
            mix(v, t, w[t & 15] + K[t]);
        }
        for (int i = 0; i < 8; i++) state[i] += v[i];
    }
}

#ifdef X86

#define BIG_ENDIAN_WORDS _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3)

__attribute__((target("sha,ssse3"))) static void blocks_sha_ni(uint32_t state[8], const uint8_t *data, size_t count) {
    __m128i abef = _mm_set_epi32(state[0], state[1], state[4], state[5]);
    __m128i cdgh = _mm_set_epi32(state[2], state[3], state[6], state[7]);
    for (; count; count--, data += 64) {
        __m128i abef_before = abef, cdgh_before = cdgh, w[4];
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++) { /* four rounds at a time */
            if (i < 4) {
                w[i] = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)(data + 16 * i)), BIG_ENDIAN_WORDS);
            } else {
                __m128i part = _mm_sha256msg1_epu32(w[i & 3], w[(i + 1) & 3]);
                part = _mm_add_epi32(part, _mm_alignr_epi8(w[(i + 3) & 3], w[(i + 2) & 3], 4));
                w[i & 3] = _mm_sha256msg2_epu32(part, w[(i + 3) & 3]);
            }
            __m128i wk = _mm_add_epi32(w[i & 3], _mm_loadu_si128((const __m128i *)(K + 4 * i)));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, wk);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_shuffle_epi32(wk, 0x0e));
        }
        abef = _mm_add_epi32(abef, abef_before);
        cdgh = _mm_add_epi32(cdgh, cdgh_before);
    }
    uint32_t lanes[8];
    _mm_storeu_si128((__m128i *)lanes, abef);
    _mm_storeu_si128((__m128i *)(lanes + 4), cdgh);
    static const int lane_of[8] = {3, 2, 7, 6, 1, 0, 5, 4};
    for (int i = 0; i < 8; i++) state[i] = lanes[lane_of[i]];
}

#define AVX2 __attribute__((target("avx2,bmi,bmi2")))

typedef uint32_t words __attribute__((vector_size(32))); /* one message word from each of eight blocks */

/* Word t of eight blocks' schedules. Those from 16 on need the ones before. */
AVX2 INLINE void schedule(words *w, words *wk, int t) {
    if (t >= 16) {
        words x = w[t - 15], y = w[t - 2];
        w[t] = w[t - 16] + w[t - 7] + (x >> 7 ^ x << 25 ^ x >> 18 ^ x << 14 ^ x >> 3) +
               (y >> 17 ^ y << 15 ^ y >> 19 ^ y << 13 ^ y >> 10);
    }
    wk[t] = w[t] + K[t];
}

/* Transpose eight blocks into w[16]. */
AVX2 INLINE void load_blocks(words *w, const uint8_t *data) {
    __m256i order = _mm256_broadcastsi128_si256(BIG_ENDIAN_WORDS);
    for (int t = 0; t < 16; t += 4) {
        __m256i row[4]; /* four words of block b, and of block b + 4 */
        for (int b = 0; b < 4; b++) {
            const __m128i *low = (const __m128i *)(data + 64 * b + 4 * t);
            row[b] = _mm256_shuffle_epi8(_mm256_loadu2_m128i(low + 16, low), order);
        }
        __m256i p = _mm256_unpacklo_epi32(row[0], row[1]), q = _mm256_unpacklo_epi32(row[2], row[3]);
        __m256i r = _mm256_unpackhi_epi32(row[0], row[1]), s = _mm256_unpackhi_epi32(row[2], row[3]);
        w[t] = (words)_mm256_unpacklo_epi64(p, q);
        w[t + 1] = (words)_mm256_unpackhi_epi64(p, q);
        w[t + 2] = (words)_mm256_unpacklo_epi64(r, s);
        w[t + 3] = (words)_mm256_unpackhi_epi64(r, s);
    }
}

/* For CPUs without SHA instructions. Rounds are serial, but a block's schedule depends on no other block, so the
 * vector units compute those of the next eight blocks while the scalar units run the rounds of these eight. */
AVX2 static void blocks_avx2(uint32_t state[8], const uint8_t *data, size_t count) {
    words w[64], schedules[2][64], *wk = schedules[0], *next = schedules[1];
    if (count >= 8) {
        load_blocks(w, data);
        for (int t = 0; t < 64; t++) schedule(w, wk, t);
    }
    for (; count >= 8; count -= 8, data += 8 * 64) {
        if (count >= 16) load_blocks(w, data + 8 * 64); /* else `next` is made of old words, and never read */
        for (int t = 0; t < 16; t++) schedule(w, next, t);
        for (int block = 0; block < 8; block++) {
            uint32_t v[8];
            for (int i = 0; i < 8; i++) v[i] = state[i];
#pragma GCC unroll 64
            for (int t = 0; t < 64; t++) {
                mix(v, t, wk[t][block]);
                if (t % 11 == 0) schedule(w, next, 16 + 6 * block + t / 11); /* 48 words over 8 blocks */
            }
            for (int i = 0; i < 8; i++) state[i] += v[i];
        }
        words *done = wk;
        wk = next;
        next = done;
    }
    blocks_portable(state, data, count);
}

static int has_sha_ni(void) {
    unsigned a, b, c, d; /* __builtin_cpu_supports knows "sha" only in recent compilers */
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA) && __builtin_cpu_supports("ssse3");
}

static int has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

#elif defined(ARM)

/* As assembly, because Clang before 16 declares the intrinsics only where the whole file is built for them. */
#define SHA2(text, to, a, b) __asm__("sha256" text : "+&w"(to) : "w"(a), "w"(b))

#ifdef __clang__
__attribute__((target("sha2")))
#else
__attribute__((target("+crypto")))
#endif
static void blocks_armv8(uint32_t state[8], const uint8_t *data, size_t count) {
    uint32x4_t abcd = vld1q_u32(state), efgh = vld1q_u32(state + 4);
    for (; count; count--, data += 64) {
        uint32x4_t abcd_before = abcd, efgh_before = efgh, w[4];
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++) { /* four rounds at a time */
            if (i < 4) {
                w[i] = vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(data + 16 * i)));
            } else {
                __asm__("sha256su0 %0.4s, %1.4s" : "+&w"(w[i & 3]) : "w"(w[(i + 1) & 3]));
                SHA2("su1 %0.4s, %1.4s, %2.4s", w[i & 3], w[(i + 2) & 3], w[(i + 3) & 3]);
            }
            uint32x4_t wk = vaddq_u32(w[i & 3], vld1q_u32(K + 4 * i)), previous = abcd;
            SHA2("h %q0, %q1, %2.4s", abcd, efgh, wk);
            SHA2("h2 %q0, %q1, %2.4s", efgh, previous, wk);
        }
        abcd = vaddq_u32(abcd, abcd_before);
        efgh = vaddq_u32(efgh, efgh_before);
    }
    vst1q_u32(state, abcd);
    vst1q_u32(state + 4, efgh);
}

static int has_armv8(void) {
#ifdef __linux__
    return (getauxval(AT_HWCAP) & HWCAP_SHA2) != 0;
#else
    return 1; /* every Apple ARM CPU */
#endif
}

#endif

const ol_sha256_kernel *ol_sha256_kernel_at(size_t index) {
    static const struct {
        ol_sha256_kernel kernel;
        int (*usable)(void);
    } all[] = {
#ifdef X86
        {{"sha-ni", blocks_sha_ni}, has_sha_ni},
        {{"avx2", blocks_avx2}, has_avx2},
#elif defined(ARM)
        {{"armv8", blocks_armv8}, has_armv8},
#endif
        {{"portable", blocks_portable}, NULL},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if ((!all[i].usable || all[i].usable()) && index-- == 0) return &all[i].kernel;
    return NULL;
}

void ol_sha256_init(ol_sha256 *hash, const ol_sha256_kernel *kernel) {
    hash->kernel = kernel;
    hash->length = 0;
    memcpy(hash->state, INITIAL, sizeof INITIAL);
}

void ol_sha256_update(ol_sha256 *hash, const uint8_t *data, size_t size) {
    size_t held = hash->length % 64;
    hash->length += size;
    if (held) {
        size_t taken = size < 64 - held ? size : 64 - held;
        memcpy(hash->pending + held, data, taken);
        if (held + taken < 64) return;
        hash->kernel->blocks(hash->state, hash->pending, 1);
        data += taken;
        size -= taken;
    }
    hash->kernel->blocks(hash->state, data, size / 64);
    memcpy(hash->pending, data + size / 64 * 64, size % 64);
}

void ol_sha256_digest(const ol_sha256 *hash, uint8_t out[32]) {
    ol_sha256 last = *hash;
    uint8_t padding[72] = {0x80}; /* a one bit, zeros up to 56 bytes into a block, then the length in bits */
    size_t size = 1 + (119 - hash->length % 64) % 64;
    for (int shift = 56; shift >= 0; shift -= 8) padding[size++] = (uint8_t)(hash->length * 8 >> shift);
    ol_sha256_update(&last, padding, size);
    for (int i = 0; i < 32; i++) out[i] = (uint8_t)(last.state[i / 4] >> (24 - 8 * (i % 4)));
}
