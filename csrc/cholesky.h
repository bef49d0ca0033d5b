/* The upper Cholesky factor of a small matrix, in float64. */
#ifndef FS_CHOLESKY_H
#define FS_CHOLESKY_H

#include <math.h>

#include "simd.h"

/* Rows, and the vectors that go with them, are padded with zeros to `width` vectors. A row is used from the vector that
 * holds its diagonal. */
typedef struct {
    int size, width;
    double *values, *inverses; /* of the diagonal */
} factor;

static inline double *row_in(factor f, int row) { return f.values + (size_t)row * f.width * DOUBLE_LANES; }

FS_INLINE void reduce_row(factor f, int row, int first, int count) {
    vd sums[4], *out = (vd *)row_in(f, row) + first;
    FS_UNROLL for (int v = 0; v < count; v++) sums[v] = out[v];
    for (int k = 0; k < row; k++)
        FS_UNROLL for (int v = 0; v < count; v++) sums[v] -= row_in(f, k)[row] * ((vd *)row_in(f, k))[first + v];
    FS_UNROLL for (int v = 0; v < count; v++) out[v] = sums[v];
}

/* In place, from the upper triangle. Returns 0 if the matrix is not positive definite. */
static inline int factorise(factor f) {
    for (int i = 0; i < f.size; i++) {
        double *row = row_in(f, i);
        int v = i / DOUBLE_LANES;
        for (int j = f.size; j < f.width * DOUBLE_LANES; j++) row[j] = 0;
        for (; v + 4 <= f.width; v += 4) reduce_row(f, i, v, 4);
        if (v + 2 <= f.width) reduce_row(f, i, v, 2), v += 2;
        if (v < f.width) reduce_row(f, i, v, 1);
        if (!(row[i] > 0)) return 0;
        double inverse = f.inverses[i] = 1 / sqrt(row[i]);
        for (v = i / DOUBLE_LANES; v < f.width; v++) ((vd *)row)[v] *= inverse;
        for (int j = i / DOUBLE_LANES * DOUBLE_LANES; j < i; j++) row[j] = 0;
    }
    return 1;
}

#endif
