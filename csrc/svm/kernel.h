/* Kernel values between points that are packed in tiles, a point in each lane. */
#ifndef FS_SVM_KERNEL_H
#define FS_SVM_KERNEL_H

#include "arena.h"
#include "simd_math.h"
#include "svm/svm.h"

/* A tile is (dimensions + 1, TILE): centred and scaled coordinates, then minus half the squared norm. */
enum { TILE_VECTORS = 3, TILE = TILE_VECTORS * FS_LANES };
/* Points that meet a tile at once; and as many as fill about half of the L1 cache with their values. */
enum { GROUP = 4, BLOCK = 4608 / TILE };

#define EACH_VECTOR(v) FS_UNROLL for (int v = 0; v < TILE_VECTORS; v++)

FS_INLINE int smaller(int a, int b) { return a < b ? a : b; }
static inline int whole_tiles(int points) { return (points + TILE - 1) / TILE * TILE; }
static inline size_t packed_floats(int points, int dimensions) {
    return (size_t)whole_tiles(points) * (dimensions + 1);
}

/* Where a point's first coordinate is; the others follow TILE apart. */
static inline size_t packed_at(int point, int dimensions) {
    return (size_t)(point / TILE) * TILE * (dimensions + 1) + point % TILE;
}

static inline void copy_point(int dimensions, const float *from, float *to) {
    for (int k = 0; k <= dimensions; k++) to[k * TILE] = from[k * TILE];
}

static inline double coordinate(fs_svm_rows rows, size_t at) {
    return rows.is_double ? ((const double *)rows.data)[at] : ((const float *)rows.data)[at];
}

FS_INLINE vd coordinates(fs_svm_rows rows, size_t at) {
    if (rows.is_double) return vd_load((const double *)rows.data + at);
    vd x = {0};
    FS_UNROLL for (int lane = 0; lane < DOUBLE_LANES; lane++) x[lane] = ((const float *)rows.data)[at + lane];
    return x;
}

/* Points are taken in a shuffled order, which the processor cannot foresee. */
FS_INLINE void prefetch_row(fs_svm_rows rows, int row, int dimensions) {
    const char *start = (const char *)rows.data + ((size_t)row * dimensions << (2 + rows.is_double));
    __builtin_prefetch(start);
    __builtin_prefetch(start + ((size_t)smaller(dimensions - 1, 16) << (2 + rows.is_double)));
}

#define pack_tile FS_TARGETED(fs_svm_pack_tile)
#define kernel_rows FS_TARGETED(fs_svm_kernel_rows)
#define kernel_block FS_TARGETED(fs_svm_kernel_block)
#define pack_precisely FS_TARGETED(fs_svm_pack_precisely)
#define kernel_precisely FS_TARGETED(fs_svm_kernel_precisely)

/* Packs up to TILE chosen rows, and pads the tile. Returns nonzero if a value is not finite. */
int pack_tile(const fs_svm_kernel *, fs_svm_rows, const int32_t *chosen, int count, float *tile);

/* out[r][p] = K(the tile's point r, p) for r < count, and p in the tiles that cover [start, stop). */
void kernel_rows(const fs_svm_kernel *, const float *tile, int count, const float *tiles, int start, int stop,
                 float *const out[]);

/* out[p * TILE + lane] = K(p, the tile's lane), for p < count rounded up to GROUP. Same bits as kernel_rows. */
void kernel_block(const fs_svm_kernel *, const float *tiles, int count, const float *tile, float *out);

/* The kernel in double precision, on a (dimensions, TILE) tile of centred rows. */
void pack_precisely(const fs_svm_kernel *, fs_svm_rows, const int32_t *chosen, int count, double *tile);
void kernel_precisely(const fs_svm_kernel *, fs_svm_rows, int row, const double *tile, double out[TILE]);

#endif
