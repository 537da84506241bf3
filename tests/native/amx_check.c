/* The `amx` build itself against `avx512vnni`, bit for bit. On a CPU without AMX each of its instructions traps, and is
 * decoded and carried out here as Intel's manual describes it. That checks the assembly, which `plainamx` cannot. */
#define _GNU_SOURCE
#include <stdio.h>

#if defined(__x86_64__) && defined(__linux__)
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "kernels.h"

enum { SHAPES = 0x49, MOVE = 0x4b, DOT = 0x5e };     /* opcodes, after a VEX prefix of three bytes */
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 }; /* of a dot product: uu, us, su and ss */
static const int GENERAL[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

static union { uint8_t bytes[16][64]; uint32_t words[16][16]; } tmm[8];
static int configured;
static long trapped;

static void require(int condition, const char *otherwise) {
    if (!condition) printf("amx: %s\n", otherwise), exit(1);
}

typedef struct { uint8_t *address; long stride; size_t length; } operand;

static operand decode_memory(const uint8_t *code, const greg_t *registers) {
    int mod = code[4] >> 6, rm = code[4] & 7, sib = rm == 4, base = sib ? code[5] & 7 : rm, absolute = mod == 0 && base == 5;
    int index = sib ? (code[5] >> 3 & 7) | (code[1] & 0x40 ? 0 : 8) : 4;
    operand o = {.stride = index == 4 ? 0 : registers[GENERAL[index]] << (code[5] >> 6), .length = 5 + sib};
    int32_t offset = 0;
    if (mod == 1) offset = (int8_t)code[o.length++];
    if (mod == 2 || absolute) memcpy(&offset, code + o.length, 4), o.length += 4;
    long from = !absolute ? registers[GENERAL[base | (code[1] & 0x20 ? 0 : 8)]] : sib ? 0 : (long)(code + o.length);
    o.address = (uint8_t *)(from + offset);
    return o;
}

static void dot(int sums, int a, int w, int prefix) {
    require(sums != a && sums != w && a != w, "a product's registers must differ");
    for (int row = 0; row < 16; row++)
        for (int column = 0; column < 16; column++)
            for (int i = 0; i < 64; i++) {
                uint8_t x = tmm[a].bytes[row][i], y = tmm[w].bytes[i / 4][4 * column + i % 4];
                tmm[sums].words[row][column] += (prefix >= PREFIX_F3 ? (int8_t)x : x) * (prefix % 2 ? (int8_t)y : y);
            }
}

static void configure(const uint8_t *shapes) {
    uint8_t whole[64] = {1};
    for (int i = 0; i < 8; i++) whole[16 + 2 * i] = 64, whole[48 + i] = 16;
    require(!memcmp(shapes, whole, sizeof whole), "the shapes are not eight registers of 16 rows by 64 bytes");
    memset(tmm, 0, sizeof tmm);
}

static void carry_out(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];
    int prefix = code[2] & 3, opcode = code[3], reg = code[4] >> 3 & 7, shapes = opcode == SHAPES && prefix == NO_PREFIX;
    require(code[0] == 0xc4 && (code[1] & 31) == 2 && (opcode == SHAPES || opcode == MOVE || opcode == DOT), "an unknown instruction");
    require(configured || shapes, "a register is used before its shape is set");
    operand o = code[4] >> 6 == 3 ? (operand){.length = 5} : decode_memory(code, registers);
    if (shapes && (configured = o.address != NULL)) configure(o.address + o.stride);
    if (opcode == SHAPES && prefix == PREFIX_F2) memset(&tmm[reg], 0, sizeof *tmm);
    if (opcode == DOT) dot(reg, code[4] & 7, ~code[2] >> 3 & 15, prefix);
    for (int row = 0; opcode == MOVE && row < 16; row++)
        if (prefix == PREFIX_F3) memcpy(o.address + row * o.stride, tmm[reg].bytes[row], 64);
        else memcpy(tmm[reg].bytes[row], o.address + row * o.stride, 64);
    registers[REG_RIP] += o.length, trapped++;
}

enum { COLUMNS = 41, MOST_ROWS = 530, DEEPEST = 1088 };
static float x[MOST_ROWS * DEEPEST], w[2][COLUMNS * DEEPEST], y[2][MOST_ROWS * COLUMNS];

static void layer(const ol_kernels *k, float *out, ol_format f, size_t rows, int gated) {
    ol_tiling t = k->tiling(&f, rows);
    uint8_t *tiles = calloc(t.count, t.bytes), *panels = calloc(ol_panels(COLUMNS, gated), f.panel_bytes);
    k->pack(panels, w[0], gated ? w[1] : NULL, COLUMNS, &f);
    for (size_t i = 0; i < t.count; i++) k->quantize(&(ol_quantize){.tiles = tiles, .x = x, .format = f, .tiling = t}, i);
    ol_product job = {out, tiles, panels, NULL, NULL, f, t, COLUMNS, gated, OL_GELU};
    for (size_t p = 0; p < ol_panels(COLUMNS, gated); p++)
        for (size_t i = 0; i < t.count; i += t.group) k->product(&job, p, i, panels, 9);
    free(tiles), free(panels);
}

int main(void) {
    extern const ol_kernels ol_amx, ol_avx512vnni;
    const ol_kernels *best = ol_supported(0); /* which asks Linux for the registers */
    if (!ol_amx.name || !__builtin_cpu_supports("avx512vnni")) return !puts("amx: not checked without its build and AVX-512 VNNI");
    if (best != &ol_amx) sigaction(SIGILL, &(struct sigaction){.sa_sigaction = carry_out, .sa_flags = SA_SIGINFO}, NULL);
    for (size_t i = 0; i < MOST_ROWS * DEEPEST; i++) x[i] = (rand() % 20001 - 10000) * (i % 901 ? 1e-4f : 1e-2f);
    for (size_t i = 0; i < COLUMNS * DEEPEST; i++) w[0][i] = x[3 * i], w[1][i] = x[5 * i];

    static const size_t rows[] = {1, 17, 32, 49, MOST_ROWS}, depths[] = {64, 513, DEEPEST};
    for (int i = 0; i < 30; i++) {
        ol_format f = ol_format_of(i % 2 ? 8 : 16, i % 4 ? OL_LONGEST_BLOCK : OL_SHORTEST_BLOCK, depths[i % 3]);
        layer(&ol_amx, y[0], f, rows[i % 5], i % 7 == 0), layer(&ol_avx512vnni, y[1], f, rows[i % 5], i % 7 == 0);
        require(!memcmp(y[0], y[1], sizeof *y), "its bits differ from avx512vnni's");
    }
    ol_amx.spin(16, 1);
    require(!configured, "the registers were not released");
    printf("amx: the bits of avx512vnni, with %ld instructions emulated\n", trapped);
}
#else
int main(void) { puts("amx: not checked, since it needs Linux on x86-64"); }
#endif
