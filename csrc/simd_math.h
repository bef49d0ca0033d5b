/* Exponentials and logarithms of vectors, by minimax polynomials. */
#ifndef FS_SIMD_MATH_H
#define FS_SIMD_MATH_H

#include "simd.h"

#define FS_LN2 0.6931471805599453
#define FS_LOG2E 1.4426950408889634

/* Adding this rounds a float to a whole number, and leaves that number plus 127 in the low bits. */
#define FS_ROUNDER (12582912.0f + 127.0f)

/* 2^n for whole n in [-126, 127]; 0 for n = -127. */
FS_INLINE vf vf_pow2(vf n) { return (vf)((vu)(n + FS_ROUNDER) << 23); }

/* 2^x for x in [-0.5, 0.5], to a relative 2e-7. */
FS_INLINE vf vf_exp2_fraction(vf x) {
    vf p = 1.326472708e-03f * x + 9.671512862e-03f;
    p = p * x + 5.550733746e-02f;
    p = p * x + 2.402224208e-01f;
    p = p * x + 6.931469776e-01f;
    return p * x + 1.0f;
}

/* 2^x for x up to 127; exactly 0 below -126.5. NaN stays NaN. */
FS_INLINE vf vf_exp2(vf x) {
    x = vf_max(vf_splat(-127.0f), x);
    vf rounded = x + FS_ROUNDER;
    return vf_exp2_fraction(x - (rounded - FS_ROUNDER)) * (vf)((vu)rounded << 23);
}

FS_INLINE vf vf_exp(vf x) { return vf_exp2(x * (float)FS_LOG2E); }

/* The natural logarithm of a positive, normal, finite x, to 1e-7 plus rounding. */
FS_INLINE vf vf_log(vf x) {
    enum { ROOT_HALF_BITS = 0x3f3504f3 };
    vi exponent = (vi)((vu)x - ROOT_HALF_BITS) >> 23;
    vf f = (vf)((vu)x - ((vu)exponent << 23)) - 1.0f;
    vf p = -1.010223482e-01f * f + 1.641999517e-01f;
    p = p * f + -1.733346804e-01f;
    p = p * f + 1.987304587e-01f;
    p = p * f + -2.495934354e-01f;
    p = p * f + 3.333618204e-01f;
    p = p * f + -5.000066740e-01f;
    p = p * f + 9.999998139e-01f;
    return p * f + __builtin_convertvector(exponent, vf) * (float)FS_LN2;
}

#endif
