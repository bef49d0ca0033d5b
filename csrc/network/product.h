/* Products of small matrices whose right side is a whole number of vectors wide. */
#ifndef FS_NETWORK_PRODUCT_H
#define FS_NETWORK_PRODUCT_H

#include "simd.h"

/* out[m][n] = start[m][n] + sum over t < taps and k < depth of
 *     left[m * row_step + t * tap_step + k * depth_step] * right[t * depth + k][n] */
typedef struct {
    int rows, columns, taps, depth;
    const float *left;
    ptrdiff_t row_step, tap_step, depth_step;
    const float *right;
    const float *start; /* NULL for zeros */
    ptrdiff_t start_step; /* 0 repeats one row */
    float *out;
} product;

enum { WIDEST_TILE = FS_REGISTERS / 8 };

FS_INLINE void multiply_tile(const product *p, int row, int column, int rows, int vectors) {
    vf sums[6][WIDEST_TILE];
    FS_UNROLL for (int m = 0; m < rows; m++) {
        FS_UNROLL for (int v = 0; v < vectors; v++) {
            sums[m][v] = p->start ? vf_load(p->start + (row + m) * p->start_step + column + v * FS_LANES) : (vf){0};
        }
    }
    const ptrdiff_t row_step = p->row_step, depth_step = p->depth_step, columns = p->columns;
    const float *right = p->right + column;
    for (int tap = 0; tap < p->taps; tap++) {
        const float *left = p->left + row * row_step + tap * p->tap_step;
        for (int k = p->depth; k > 0; k--, left += depth_step, right += columns) {
            vf factors[WIDEST_TILE];
            FS_UNROLL for (int v = 0; v < vectors; v++) factors[v] = vf_load(right + v * FS_LANES);
            FS_UNROLL for (int m = 0; m < rows; m++) {
                FS_UNROLL for (int v = 0; v < vectors; v++) sums[m][v] += left[m * row_step] * factors[v];
            }
        }
    }
    float *out = p->out + row * columns + column;
    FS_UNROLL for (int m = 0; m < rows; m++) {
        FS_UNROLL for (int v = 0; v < vectors; v++) vf_store(out + m * columns + v * FS_LANES, sums[m][v]);
    }
}

FS_INLINE void multiply_strip(const product *p, int column, int vectors) {
    int row = 0;
    for (; row + 6 <= p->rows; row += 6) multiply_tile(p, row, column, 6, vectors);
    for (; row + 4 <= p->rows; row += 4) multiply_tile(p, row, column, 4, vectors);
    for (; row < p->rows; row++) multiply_tile(p, row, column, 1, vectors);
}

static __attribute__((noinline)) void multiply(product p) {
    int column = 0;
    for (; column + WIDEST_TILE * FS_LANES <= p.columns; column += WIDEST_TILE * FS_LANES) {
        multiply_strip(&p, column, WIDEST_TILE);
    }
    if (WIDEST_TILE > 3 && column + 3 * FS_LANES == p.columns) {
        multiply_strip(&p, column, WIDEST_TILE - 1);
        return;
    }
    for (; column < p.columns; column += FS_LANES) multiply_strip(&p, column, 1);
}

/* start + left right, for plain matrices. */
static inline product plain(int rows, int depth, int columns, const float *left, const float *right, const float *start,
                            float *out) {
    return (product){rows, columns, 1, depth, left, depth, 0, 1, right, start, columns, out};
}

/* start + left' right, where left is (depth, rows). */
static inline product transposed(int rows, int depth, int columns, const float *left, const float *right,
                                 const float *start, float *out) {
    return (product){rows, columns, 1, depth, left, 1, 0, rows, right, start, columns, out};
}

/* Both sizes are whole numbers of vectors. */
static inline void transpose(int rows, int columns, const float *from, float *to) {
    for (int row = 0; row < rows; row += FS_LANES) {
        for (int column = 0; column < columns; column += 4) {
            vf four[4];
            vf_load_columns4(from + (size_t)row * columns + column, columns, four);
            FS_UNROLL for (int c = 0; c < 4; c++) vf_store(to + (size_t)(column + c) * rows + row, four[c]);
        }
    }
}

#endif
