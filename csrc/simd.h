/* Vectors of FS_LANES floats. The only file that names an instruction set. */
#ifndef FS_SIMD_H
#define FS_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "target.h"

/* FS_X86(name) is the intrinsic of that name at this width; without it the plain forms below serve. */
#if defined(__x86_64__)
#include <immintrin.h>
#if FS_LANES == 4
#define FS_X86(name) _mm_##name
#elif FS_LANES == 8
#define FS_X86(name) _mm256_##name
#elif defined(__AVX512F__)
#define FS_X86(name) _mm512_##name
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define FS_INLINE static inline __attribute__((always_inline))
/* Before a loop with a small constant count, so that the arrays it indexes stay in registers. */
#define FS_UNROLL _Pragma("GCC unroll 32")

#if FS_LANES == 16 || defined(__aarch64__)
#define FS_REGISTERS 32
#else
#define FS_REGISTERS 16
#endif

/* A pointer to one of these must be aligned: use vf_load and vf_store on the caller's arrays. */
typedef float vf __attribute__((vector_size(4 * FS_LANES), may_alias));
typedef int32_t vi __attribute__((vector_size(4 * FS_LANES), may_alias));
typedef uint32_t vu __attribute__((vector_size(4 * FS_LANES), may_alias));
typedef float vf4 __attribute__((vector_size(16)));

FS_INLINE vf vf_splat(float x) { return x - (vf){0}; }
FS_INLINE vi vi_splat(int32_t x) { return x + (vi){0}; }

FS_INLINE vf vf_load(const float *from) {
    vf x;
    memcpy(&x, from, sizeof x);
    return x;
}

FS_INLINE void vf_store(float *to, vf x) { memcpy(to, &x, sizeof x); }

/* Loads a value once for several uses, where the compiler would read memory again for each. */
FS_INLINE vf vf_in_register(vf x) {
#ifdef FS_X86
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* 0, 1, 2, ... */
FS_INLINE vi vi_lanes(void) {
    static const int32_t counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vi x;
    memcpy(&x, counting, sizeof x);
    return x;
}

/* `mask` is the result of a comparison. */
FS_INLINE vi vi_select(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }
FS_INLINE vf vf_select(vi mask, vf yes, vf no) { return (vf)vi_select(mask, (vi)yes, (vi)no); }
FS_INLINE vf vf_abs(vf x) { return (vf)((vi)x & 0x7fffffff); }

/* Both give `b` where either is NaN. */
FS_INLINE vf vf_max(vf a, vf b) {
#ifdef FS_X86
    return FS_X86(max_ps)(a, b);
#else
    return vf_select(a > b, a, b);
#endif
}

FS_INLINE vf vf_min(vf a, vf b) {
#ifdef FS_X86
    return FS_X86(min_ps)(a, b);
#else
    return vf_select(a < b, a, b);
#endif
}

FS_INLINE vf vf_sqrt(vf x) {
#ifdef FS_X86
    return FS_X86(sqrt_ps)(x);
#elif defined(__aarch64__)
    return vsqrtq_f32(x);
#else
    for (int lane = 0; lane < FS_LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
#endif
}

/* Bit i is set where lane i of a comparison is true. */
FS_INLINE unsigned vi_bits(vi mask) {
#if defined(FS_X86) && FS_LANES == 16
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(FS_X86)
    return (unsigned)FS_X86(movemask_ps)((vf)mask);
#elif defined(__aarch64__)
    return (unsigned)vaddvq_s32(mask & (vi){1, 2, 4, 8});
#else
    unsigned bits = 0;
    for (int lane = 0; lane < FS_LANES; lane++) bits |= (unsigned)(mask[lane] < 0) << lane;
    return bits;
#endif
}

/* Applies a pattern of four indices to each group of four lanes. */
#if FS_LANES == 4
#define FS_QUADS(pattern) pattern(0)
#elif FS_LANES == 8
#define FS_QUADS(pattern) pattern(0), pattern(4)
#else
#define FS_QUADS(pattern) pattern(0), pattern(4), pattern(8), pattern(12)
#endif
#define FS_ZIP_LOW(q) q, FS_LANES + q, q + 1, FS_LANES + q + 1
#define FS_ZIP_HIGH(q) q + 2, FS_LANES + q + 2, q + 3, FS_LANES + q + 3
#define FS_PAIR_LOW(q) q, q + 1, FS_LANES + q, FS_LANES + q + 1
#define FS_PAIR_HIGH(q) q + 2, q + 3, FS_LANES + q + 2, FS_LANES + q + 3
#define FS_SWAP_1(q) q + 1, q, q + 3, q + 2
#define FS_SWAP_2(q) q + 2, q + 3, q, q + 1
#define FS_SWAP_4(q) (q ^ 4) % FS_LANES, (q ^ 4) % FS_LANES + 1, (q ^ 4) % FS_LANES + 2, (q ^ 4) % FS_LANES + 3
#define FS_SWAP_8(q) (q ^ 8) % FS_LANES, (q ^ 8) % FS_LANES + 1, (q ^ 8) % FS_LANES + 2, (q ^ 8) % FS_LANES + 3
#define FS_SHUFFLE(a, b, pattern) __builtin_shufflevector(a, b, FS_QUADS(pattern))

FS_INLINE vf vf_add(vf a, vf b) { return a + b; }

FS_INLINE float vf_reduce(vf x, vf (*combine)(vf, vf)) {
    if (FS_LANES > 8) x = combine(x, FS_SHUFFLE(x, x, FS_SWAP_8));
    if (FS_LANES > 4) x = combine(x, FS_SHUFFLE(x, x, FS_SWAP_4));
    x = combine(x, FS_SHUFFLE(x, x, FS_SWAP_2));
    return combine(x, FS_SHUFFLE(x, x, FS_SWAP_1))[0];
}

FS_INLINE float vf_sum(vf x) { return vf_reduce(x, vf_add); }
FS_INLINE float vf_largest(vf x) { return vf_reduce(x, vf_max); }
FS_INLINE float vf_smallest(vf x) { return vf_reduce(x, vf_min); }

typedef double vd __attribute__((vector_size(4 * FS_LANES), may_alias));
enum { DOUBLE_LANES = FS_LANES / 2 };

FS_INLINE vd vd_load(const double *from) {
    vd x;
    memcpy(&x, from, sizeof x);
    return x;
}

FS_INLINE double vd_sum(vd x) {
    FS_UNROLL for (int half = DOUBLE_LANES / 2; half; half /= 2)
        FS_UNROLL for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
    return x[0];
}

/* totals[lane] += x[lane] */
FS_INLINE void vf_add_to_doubles(double *totals, vf x) {
    typedef double doubles __attribute__((vector_size(8 * FS_LANES)));
    union {
        doubles all;
        vd halves[2];
    } widened = {__builtin_convertvector(x, doubles)};
    FS_UNROLL for (int i = 0; i < 2; i++) {
        const vd sum = vd_load(totals + i * DOUBLE_LANES) + widened.halves[i];
        memcpy(totals + i * DOUBLE_LANES, &sum, sizeof sum);
    }
}

/* Transposes each 4 x 4 block of four vectors. */
FS_INLINE void vf_transpose_quads(vf x[4]) {
    vf a = FS_SHUFFLE(x[0], x[1], FS_ZIP_LOW), b = FS_SHUFFLE(x[0], x[1], FS_ZIP_HIGH);
    vf c = FS_SHUFFLE(x[2], x[3], FS_ZIP_LOW), d = FS_SHUFFLE(x[2], x[3], FS_ZIP_HIGH);
    x[0] = FS_SHUFFLE(a, c, FS_PAIR_LOW);
    x[1] = FS_SHUFFLE(a, c, FS_PAIR_HIGH);
    x[2] = FS_SHUFFLE(b, d, FS_PAIR_LOW);
    x[3] = FS_SHUFFLE(b, d, FS_PAIR_HIGH);
}

/* Puts a row in each lane: columns[c][lane] = rows[lane * stride + c], for four columns. */
FS_INLINE void vf_load_columns4(const float *rows, ptrdiff_t stride, vf columns[4]) {
    vf x[4];
    FS_UNROLL for (int row = 0; row < 4; row++) {
        vf4 quad[FS_LANES / 4];
        FS_UNROLL for (int q = 0; q < FS_LANES / 4; q++) memcpy(&quad[q], rows + (row + 4 * q) * stride, 16);
#if FS_LANES == 4
        x[row] = quad[0];
#elif FS_LANES == 8
        x[row] = _mm256_set_m128(quad[1], quad[0]);
#else
        x[row] = __builtin_shufflevector(_mm256_set_m128(quad[1], quad[0]), _mm256_set_m128(quad[3], quad[2]), 0, 1, 2,
                                         3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
#endif
    }
    vf_transpose_quads(x);
    FS_UNROLL for (int column = 0; column < 4; column++) columns[column] = x[column];
}

/* The inverse of vf_load_columns4. */
FS_INLINE void vf_store_columns4(float *rows, ptrdiff_t stride, const vf columns[4]) {
    vf x[4] = {columns[0], columns[1], columns[2], columns[3]};
    vf_transpose_quads(x);
    FS_UNROLL for (int row = 0; row < 4; row++) {
        FS_UNROLL for (int q = 0; q < FS_LANES / 4; q++) {
            vf4 quad = {x[row][4 * q], x[row][4 * q + 1], x[row][4 * q + 2], x[row][4 * q + 3]};
            memcpy(rows + (row + 4 * q) * stride, &quad, 16);
        }
    }
}

/* Subnormal numbers cost a hundred cycles each on some processors. A kernel that can meet them treats them as zero,
 * and gives the thread its own mode back before it returns. */
#if defined(__x86_64__)
typedef unsigned fs_float_mode;

FS_INLINE void fs_restore_float_mode(fs_float_mode mode) { _mm_setcsr(mode); }

FS_INLINE fs_float_mode fs_flush_subnormals(void) {
    fs_float_mode mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
#elif defined(__aarch64__)
typedef uint64_t fs_float_mode;

FS_INLINE void fs_restore_float_mode(fs_float_mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

FS_INLINE fs_float_mode fs_flush_subnormals(void) {
    fs_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    fs_restore_float_mode(mode | 1u << 24);
    return mode;
}
#else
typedef int fs_float_mode;

FS_INLINE void fs_restore_float_mode(fs_float_mode mode) { (void)mode; }
FS_INLINE fs_float_mode fs_flush_subnormals(void) { return 0; }
#endif

#endif
