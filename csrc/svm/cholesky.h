/* The upper Cholesky factor of a small kernel matrix, from which points can be taken out. */
#ifndef FS_SVM_CHOLESKY_H
#define FS_SVM_CHOLESKY_H

#include <math.h>

#include "svm/kernel.h"

/* Rows, and the vectors that go with them, are padded with zeros to `width` vectors. A row is used from the vector that
 * holds its diagonal. A point that is pinned has a row, a column and an inverse of zeros. */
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

/* The step that levels `residuals` and keeps the sum of the coefficients. `workings` is three more such vectors. */
static inline void solve(factor f, const double *residuals, double *step, double *workings) {
    int padded = f.width * DOUBLE_LANES;
    double *ones = workings, *half_step = ones + padded, *half_ones = half_step + padded, along = 0, length = 0;
    for (int i = 0; i < padded; i++) step[i] = residuals[i], ones[i] = 1;
    for (int i = 0; i < f.size; i++) {
        if (f.inverses[i] == 0) continue;
        const vd *row = (vd *)row_in(f, i);
        double s = half_step[i] = step[i] * f.inverses[i], o = half_ones[i] = ones[i] * f.inverses[i];
        for (int v = i / DOUBLE_LANES; v < f.width; v++) ((vd *)step)[v] -= s * row[v], ((vd *)ones)[v] -= o * row[v];
        along += s * o, length += o * o;
    }
    memset(step, 0, padded * sizeof *step);
    for (int i = f.size - 1; i >= 0; i--) {
        if (f.inverses[i] == 0) continue;
        const double *row = row_in(f, i);
        int next = i / DOUBLE_LANES + 1;
        vd sums = {0};
        for (int v = f.width - 1; v >= next; v--) sums += ((const vd *)row)[v] * ((vd *)step)[v];
        double rest = half_step[i] - along / length * half_ones[i] - vd_sum(sums);
        for (int j = next * DOUBLE_LANES - 1; j > i; j--) rest -= row[j] * step[j];
        step[i] = rest * f.inverses[i];
    }
}

/* Takes a point out, by rotating its row into the later ones. */
static inline void pin(factor f, int pinned) {
    double *spare = row_in(f, pinned);
    for (int i = 0; i <= pinned; i++) row_in(f, i)[pinned] = 0;
    f.inverses[pinned] = 0;
    for (int i = pinned + 1; i < f.size; i++) {
        if (f.inverses[i] == 0) continue;
        double *row = row_in(f, i), inverse = f.inverses[i] = 1 / sqrt(row[i] * row[i] + spare[i] * spare[i]);
        double cosine = row[i] * inverse, sine = spare[i] * inverse;
        for (int v = i / DOUBLE_LANES; v < f.width; v++) {
            vd kept = ((vd *)row)[v], given = ((vd *)spare)[v];
            ((vd *)row)[v] = cosine * kept + sine * given;
            ((vd *)spare)[v] = cosine * given - sine * kept;
        }
    }
}

#endif
