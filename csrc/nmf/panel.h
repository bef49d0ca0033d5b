/* A panel holds FS_PANEL frames, one in each lane: line i is value i of all of them. Lanes never mix, so a frame's
 * result does not depend on its neighbours. */
#ifndef FS_PANEL_H
#define FS_PANEL_H

#include "arena.h"
#include "nmf/nmf.h"
#include "simd.h"

/* Two vectors wide, so that each weight that is loaded serves two multiplications. */
enum { FS_PANEL = 2 * FS_LANES };

typedef struct {
    vf half[2];
} fs_line;

#define FS_HALVES(h) FS_UNROLL for (int h = 0; h < 2; h++)

FS_INLINE int64_t fs_least(int64_t a, int64_t b) { return a < b ? a : b; }
FS_INLINE int64_t fs_most(int64_t a, int64_t b) { return a > b ? a : b; }

#define FS_EVEN_QUADS(q) 2 * q, 2 * q + 1, 2 * q + 2, 2 * q + 3
#define FS_ODD_QUADS(q) FS_EVEN_QUADS((q + 2))

/* Puts a row in each lane: columns[c][lane] = rows[lane * stride + c], for FS_LANES columns. */
FS_INLINE void fs_load_square(const float *rows, ptrdiff_t stride, vf columns[FS_LANES]) {
    enum { QUADS = FS_LANES / 4 };
    FS_UNROLL for (int row = 0; row < FS_LANES; row++) columns[row] = vf_in_register(vf_load(rows + row * stride));
    FS_UNROLL for (int q = 0; q < QUADS; q++) vf_transpose_quads(columns + 4 * q);
    FS_UNROLL for (int round = 1; round < QUADS; round *= 2)
        FS_UNROLL for (int c = 0; c < 4; c++) {
            vf x[QUADS];
            FS_UNROLL for (int q = 0; q < QUADS; q++) x[q] = columns[4 * q + c];
            FS_UNROLL for (int q = 0; q + 1 < QUADS; q += 2) {
                columns[2 * q + c] = FS_SHUFFLE(x[q], x[q + 1], FS_EVEN_QUADS);
                columns[2 * (q + QUADS) + c] = FS_SHUFFLE(x[q], x[q + 1], FS_ODD_QUADS);
            }
        }
}

/* A matrix cut into nearly equal blocks of rows whose sums fit in registers. Each block is stored column by column. */
typedef struct {
    int rows, columns;
    int block, long_rows; /* blocks have `block` rows, and one more within the first `long_rows` */
    float *weights;
} fs_packed;

#define FS_MOST_BLOCK (FS_REGISTERS == 32 ? 10 : 6)

FS_INLINE fs_packed fs_take_packed(fs_arena *arena, int rows, int columns) {
    int blocks = (rows + FS_MOST_BLOCK - 1) / FS_MOST_BLOCK, block = rows / blocks;
    float *values = FS_TAKE(arena, float, (size_t)rows * columns);
    return (fs_packed){rows, columns, block, rows % blocks * (block + 1), values};
}

FS_INLINE int fs_block_at(const fs_packed *matrix, int row) { return matrix->block + (row < matrix->long_rows); }

/* Whole blocks from `row` on, which starts one: `wanted` rows or a few more, or all that are left. */
FS_INLINE fs_packed fs_rows_from(const fs_packed *matrix, int row, int wanted) {
    int end = row;
    while (end < matrix->rows && end - row < wanted) end += fs_block_at(matrix, end);
    return (fs_packed){end - row, matrix->columns, matrix->block, matrix->long_rows - row,
                       matrix->weights + (size_t)row * matrix->columns};
}

#define fs_pack FS_TARGETED(fs_pack)
#define fs_multiply FS_TARGETED(fs_multiply)
#define fs_load_panel FS_TARGETED(fs_load_panel)
#define fs_store_panel FS_TARGETED(fs_store_panel)

/* matrix[row][column] = values[row * row_step + column * column_step], times row_scales[row] if they are given. */
void fs_pack(fs_packed *matrix, const float *values, size_t row_step, size_t column_step, const float *row_scales);

/* out = matrix x in */
void fs_multiply(const fs_packed *matrix, const fs_line *in, fs_line *out);

/* The rows of `array` from `first` on, times `scale`. Lanes past its end get zeros. */
void fs_load_panel(const fs_array *array, int64_t first, int columns, double scale, fs_line *panel);

/* Writes the first `count` frames as rows of `columns` floats. */
void fs_store_panel(const fs_line *panel, int count, int columns, float *rows);

/* What to do with the sums of rows [row, row + size) while they are in registers. */
typedef void fs_finish(const void *context, int row, int size, fs_line *sums);

FS_INLINE void fs_multiply_block(const fs_packed *matrix, int row, int size, const fs_line *in, float start,
                                 fs_finish finish, const void *context) {
    const float *weights = matrix->weights + (size_t)row * matrix->columns;
    const fs_line *end = in + matrix->columns;
    fs_line sums[FS_MOST_BLOCK];
    FS_UNROLL for (int i = 0; i < size; i++) FS_HALVES(h) sums[i].half[h] = vf_splat(start);
    do {
        FS_UNROLL for (int i = 0; i < size; i++) FS_HALVES(h) sums[i].half[h] += weights[i] * in->half[h];
        weights += size;
    } while (++in < end);
    finish(context, row, size, sums);
}

/* Hands start + matrix x in to `finish`, a block at a time. */
FS_INLINE void fs_multiply_then(const fs_packed *packed, const fs_line *in, float start, fs_finish finish,
                                const void *context) {
    const fs_packed matrix = *packed;
    for (int row = 0, size; row < matrix.rows; row += size) {
#define FS_BLOCK_OF(n) \
    case n: fs_multiply_block(&matrix, row, n, in, start, finish, context); break;
        switch (size = fs_block_at(&matrix, row)) {
            FS_BLOCK_OF(1)
            FS_BLOCK_OF(2) FS_BLOCK_OF(3) FS_BLOCK_OF(4) FS_BLOCK_OF(5) FS_BLOCK_OF(6)
#if FS_MOST_BLOCK > 6
                FS_BLOCK_OF(7) FS_BLOCK_OF(8) FS_BLOCK_OF(9) FS_BLOCK_OF(10)
#endif
        }
    }
}

#endif
