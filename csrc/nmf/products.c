/* Sums of products over frames: the one step in which lanes mix. */
#include "nmf/basis.h"

/* The most lines of either side whose products fit in registers. */
enum { LEFT = FS_REGISTERS == 32 ? 6 : 3, RIGHT = 4 };

/* totals[k] += the sum of the lanes of x[k] */
FS_INLINE void add_four_sums(const vf x[RIGHT], double *totals) {
    vf low = FS_SHUFFLE(x[0], x[1], FS_ZIP_LOW) + FS_SHUFFLE(x[0], x[1], FS_ZIP_HIGH);
    vf high = FS_SHUFFLE(x[2], x[3], FS_ZIP_LOW) + FS_SHUFFLE(x[2], x[3], FS_ZIP_HIGH);
    vf sums = FS_SHUFFLE(low, high, FS_PAIR_LOW) + FS_SHUFFLE(low, high, FS_PAIR_HIGH);
    if (FS_LANES > 8) sums += FS_SHUFFLE(sums, sums, FS_SWAP_8);
    if (FS_LANES > 4) sums += FS_SHUFFLE(sums, sums, FS_SWAP_4);
    typedef double four_doubles __attribute__((vector_size(32), aligned(8), may_alias));
    const four_doubles widened = {sums[0], sums[1], sums[2], sums[3]};
    *(four_doubles *)totals += widened;
}

typedef struct {
    size_t left, right, sums;
} steps;

FS_INLINE void add_block(const fs_line *left, int lines, const fs_line *right, int components, int64_t panels,
                         steps step, double *sums) {
    vf products[LEFT][RIGHT];
    FS_UNROLL for (int i = 0; i < lines; i++)
        FS_UNROLL for (int k = 0; k < RIGHT; k++) products[i][k] = (vf){0};
    /* One half at a time. Every register is in use, and given both halves GCC moves sums to the stack. */
    _Pragma("GCC unroll 1") for (size_t h = 0; h < 2; h++) {
        const fs_line *a = left, *b = right;
        for (int64_t p = 0; p < panels; p++, a += step.left, b += step.right) {
            vf held[LEFT];
            FS_UNROLL for (int i = 0; i < lines; i++) held[i] = vf_in_register(a[i].half[h]);
            FS_UNROLL for (int k = 0; k < components; k++) {
                const vf other = vf_in_register(b[k].half[h]);
                FS_UNROLL for (int i = 0; i < lines; i++) products[i][k] += held[i] * other;
            }
        }
    }
    FS_UNROLL for (int i = 0; i < lines; i++) add_four_sums(products[i], sums + i * step.sums);
}

FS_INLINE void add_rows(const fs_line *left, int lines, const fs_line *right, int components, int64_t panels,
                        steps step, double *sums) {
    for (; components >= RIGHT; components -= RIGHT, right += RIGHT, sums += RIGHT)
        add_block(left, lines, right, RIGHT, panels, step, sums);
    if (components == 3) add_block(left, lines, right, 3, panels, step, sums);
    if (components == 2) add_block(left, lines, right, 2, panels, step, sums);
    if (components == 1) add_block(left, lines, right, 1, panels, step, sums);
}

void fs_add_products(const fs_line *left, int lines, const fs_line *right, int rank, int64_t panels, double *sums) {
    const steps step = {fs_panel_step(lines), fs_panel_step(rank), fs_padded_rank(rank)};
    for (int i = 0, size; i < lines; i += size) {
        const int rest = lines - i;
        size = rest <= LEFT ? rest : rest < 2 * LEFT ? (rest + 1) / 2 : LEFT;
        const int components = left == right ? i + size : rank;
#define ROWS_OF(n) \
    if (n <= LEFT && size == n) add_rows(left + i, n, right, components, panels, step, sums + i * step.sums);
        ROWS_OF(1) ROWS_OF(2) ROWS_OF(3) ROWS_OF(4) ROWS_OF(5) ROWS_OF(6)
    }
}
