/* Integer dot products. Each 32-bit lane of `w` is one column's word, and `a` has one row's word in every lane.
 * ROWS16 and ROWS8 are how many rows, by two vectors of columns, fit in the registers.
 * Where BIASED is set, int8 activations are stored unsigned, 128 too high. */

#ifdef OL_AMX
enum { AMX = 1, TILE = 16 };
#else
enum { AMX = 0, TILE = 12 };
#endif
enum { MOST_ROWS = 12 }; /* that the vector code puts in a tile */

/* Whether kernels/amx.h takes a product. A step is the words of a 16-bit row that one instruction takes.
 * PERF: for few rows, splitting the weights takes longer than multiplying them with vectors. */
enum { STEP = 2 * OL_CHUNK };
INLINE int on_squares(const ol_format *f, size_t rows) {
    return AMX && (f->bits == 8 || (f->bits == 16 && f->words % STEP == 0 && rows > 2 * MOST_ROWS));
}

#if defined(NEON)
/* smlal keeps a word's two products apart, so a column's sum is spread over two lanes until the end. */
typedef struct { int32x4_t low, high; } sums;
INLINE sums no_sums(void) { return (sums){vdupq_n_s32(0), vdupq_n_s32(0)}; }
INLINE vi settled(sums s) { return vpaddq_s32(s.low, s.high); }
#else
typedef vi sums;
INLINE sums no_sums(void) { return (vi){0}; }
INLINE vi settled(sums s) { return s; }
#endif

#if defined(OL_PORTABLE)
enum { ROWS16 = 4, ROWS8 = 4, BIASED = 0 };

/* Part i of each word, when a word is split into integers of this many bits. */
INLINE vi part(vi word, int bits, int i) { return (vi)((vu)word << (32 - bits * (i + 1))) >> (32 - bits); }

INLINE sums dot(sums s, vi a, vi w, int bits) {
    UNROLL for (int i = 0; i < 32 / bits; i++) s = (vi)((vu)s + (vu)(part(a, bits, i) * part(w, bits, i)));
    return s;
}

#elif defined(NEON)
enum { ROWS16 = 6, ROWS8 = 6, BIASED = 0 };

INLINE sums dot(sums s, vi a, vi w, int bits) {
    if (bits == 16) {
        int16x8_t x = (int16x8_t)a, y = (int16x8_t)w;
        return (sums){vmlal_s16(s.low, vget_low_s16(x), vget_low_s16(y)), vmlal_high_s16(s.high, x, y)};
    }
    int8x16_t x = (int8x16_t)a, y = (int8x16_t)w;
#ifdef __ARM_FEATURE_DOTPROD
    return (sums){vdotq_s32(s.low, x, y), s.high};
#else
    int16x8_t low = vmull_s8(vget_low_s8(x), vget_low_s8(y)), high = vmull_high_s8(x, y);
    return (sums){vpadalq_s16(s.low, low), vpadalq_s16(s.high, high)};
#endif
}

#elif defined(__AVX512VNNI__) || defined(OL_AVXVNNI)
enum { ROWS16 = LANES == 8 ? 6 : 12, ROWS8 = ROWS16, BIASED = !AMX };

#if LANES == 16
#define VNNI(name) name " %2, %1, %0"
#else
#define VNNI(name) "%{vex%} " name " %2, %1, %0"
#endif

/* PERF: as assembly, because GCC copies each accumulator twice around the intrinsics. */
INLINE sums dot(sums s, vi a, vi w, int bits) {
    if (bits == 16) __asm__(VNNI("vpdpwssd") : "+v"(s) : "v"(a), "v"(w));
    else __asm__(VNNI("vpdpbusd") : "+v"(s) : "v"(a), "v"(w));
    return s;
}

#else
enum { ROWS16 = LANES == 16 ? 12 : 6, ROWS8 = LANES == 16 ? 6 : 4, BIASED = 0 };

INLINE sums dot(sums s, vi a, vi w, int bits) {
    if (bits == 8) { /* vpmaddubsw wants one unsigned side, so w's sign moves to a. 2 * 127 * 127 cannot saturate. */
#if LANES == 16
        __m512i x = (__m512i)a, y = (__m512i)w;
        x = _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(y), _mm512_setzero_si512(), x);
#else
        __m256i y = (__m256i)w, x = _mm256_sign_epi8((__m256i)a, y);
#endif
        a = (vi)X86(maddubs_epi16)(X86(abs_epi8)(y), x);
        w = (vi)X86(set1_epi16)(1);
    }
    vi products; /* PERF: as assembly, so that the compiler cannot gather all the products first and spill them. */
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(s), "=&v"(products) : "v"(a), "v"(w));
    return s;
}
#endif

/* At 32 bits a word is a float, and so is each sum. */
INLINE sums dot_floats(sums s, vi a, vi w) {
#if defined(NEON)
    return (sums){(vi)fused((vf)a, (vf)w, (vf)s.low), s.high};
#elif defined(X86) /* PERF: as assembly, or GCC keeps each sum both as integers and as floats, and spills half of them. */
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(s) : "v"(a), "v"(w));
    return s;
#else
    return (vi)fused((vf)a, (vf)w, (vf)s);
#endif
}

INLINE vi column_sums(sums s, int bits) {
#ifdef NEON
    if (bits == 32) return s.low;
#ifdef __ARM_FEATURE_DOTPROD
    if (bits == 8) return s.low;
#endif
#endif
    (void)bits;
    return settled(s);
}

/* Winograd's inner product takes two 16-bit words with one multiply and two adds:
 *
 *   (a0 + w1)(a1 + w0) = a0 w0 + a1 w1 + a0 a1 + w0 w1
 *
 * The last two terms are the row's and the column's excess, known from quantising. The 32-bit sums may wrap on the way,
 * and come out exact. The 16-bit ones may not, so their range is split between weights and activations.
 * It pays where PAIRS is set: AMD's Zen has four vector pipes that add, of which two multiply. */
enum { WIDEST = 32767, WIDEST_WEIGHT = 12287, ROWS_IN_PAIRS = LANES == 8 ? 4 : ROWS16 };

#ifdef OL_PAIRS
enum { PAIRS = 1 };
#else
enum { PAIRS = 0 };
#endif

INLINE sums dot_pair(sums s, vi a0, vi a1, vi w0, vi w1) {
#if LANES == 8 /* PERF: as assembly, because there are just two registers to spare. */
    vi x, y;
    __asm__("vpaddw %6, %3, %1\n\tvpaddw %5, %4, %2\n\tvpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(s), "=&x"(x), "=&x"(y) : "x"(a0), "x"(a1), "x"(w0), "x"(w1));
    return s;
#else
    typedef int16_t halves __attribute__((vector_size(LANES * 4)));
    return dot(s, (vi)((halves)a0 + (halves)w1), (vi)((halves)a1 + (halves)w0), 16);
#endif
}

/* The excess of a 16-bit block, whose chunks are `stride` bytes apart. */
INLINE int32_t pairs_excess(const uint8_t *block, size_t stride, size_t words) {
    sums s = no_sums();
    for (size_t done = 0; done < words; done += OL_CHUNK, block += stride)
        UNROLL for (int i = 0; i < OL_CHUNK; i += LANES) {
            vi some = load_words(block + 4 * i);
            s = dot(s, some, (vi)swapped((vf)some, 1), 16);
        }
    vi each = settled(s);
    UNROLL for (int stride = 2; stride < LANES; stride *= 2) each += (vi)swapped((vf)each, stride);
    return each[0];
}
