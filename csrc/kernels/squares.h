/* Intel's matrix instructions (AMX), and a plain C stand-in with which any CPU can test their use.
 * Intel calls the eight registers tiles. Here they are squares, of 16 rows by 16 words, since a tile is activations. */

enum { SIDE = 16 };

#ifndef OL_PORTABLE
/* As assembly, because GCC's intrinsics do not tell the optimiser that they touch memory. */
#define ZERO_SQUARE(to) __asm__ volatile("tilezero %%tmm" #to ::)
#define MOVE_SQUARE(text, at, stride) __asm__ volatile(text ::"r"(at), "r"((size_t)(stride)) : "memory")
#define LOAD_SQUARE(to, from, stride) MOVE_SQUARE("tileloadd (%0,%1), %%tmm" #to, from, stride)
#define STREAM_SQUARE(to, from, stride) MOVE_SQUARE("tileloaddt1 (%0,%1), %%tmm" #to, from, stride) /* not kept in L1 */
#define STORE_SQUARE(to, from) MOVE_SQUARE("tilestored %%tmm" #from ", (%0,%1)", to, OL_LINE)
/* sums[row][column] += the bytes of a[row][k] times those of w[k][column]. `signs` is ss, su, us or uu, for a and w. */
#define DOT_SQUARES(signs, sums, a, w) __asm__ volatile("tdpb" #signs "d %%tmm" #w ", %%tmm" #a ", %%tmm" #sums ::)

/* The shapes belong to the thread, where another library may have set its own. Setting them clears every square. */
INLINE void take_squares(void) {
    _Alignas(OL_LINE) static const struct { uint8_t palette, reserved[15]; uint16_t bytes[16]; uint8_t rows[16]; } shapes = {
        .palette = 1, .bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16},
    };
    __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
}

INLINE void release_squares(void) { __asm__ volatile("tilerelease"); }

#else
typedef union { uint8_t bytes[SIDE][SIDE][4]; uint32_t words[SIDE][SIDE]; } square;
static _Thread_local square squares[8];

#define ZERO_SQUARE(to) memset(&squares[to], 0, sizeof(square))
#define LOAD_SQUARE(to, from, stride) load_square(&squares[to], (const uint8_t *)(from), stride)
#define STREAM_SQUARE LOAD_SQUARE
#define STORE_SQUARE(to, from) memcpy(to, &squares[from], sizeof(square))
#define DOT_SQUARES(signs, sums, a, w) dot_squares(&squares[sums], &squares[a], &squares[w], #signs)

static void load_square(square *to, const uint8_t *from, size_t stride) {
    for (size_t row = 0; row < SIDE; row++) memcpy(to->words[row], from + row * stride, OL_LINE);
}

static void dot_squares(square *sums, const square *a, const square *w, const char *signs) {
    int a_sign = signs[0] == 's' ? 128 : 0, w_sign = signs[1] == 's' ? 128 : 0;
    int16_t rows[SIDE][OL_LINE], columns[SIDE][OL_LINE];
    for (int n = 0; n < SIDE; n++)
        for (int i = 0; i < OL_LINE; i++) {
            rows[n][i] = (a->bytes[n][i / 4][i % 4] ^ a_sign) - a_sign;
            columns[n][i] = (w->bytes[i / 4][n][i % 4] ^ w_sign) - w_sign;
        }
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            for (int i = 0; i < OL_LINE; i++) sums->words[row][column] += rows[row][i] * columns[column][i];
}

INLINE void take_squares(void) { memset(squares, 0, sizeof squares); }
INLINE void release_squares(void) { memset(squares, 0xa5, sizeof squares); }
#endif
