/* Gives each frame the most frequent label in the window around it. */
#ifndef FS_MODE_FILTER_H
#define FS_MODE_FILTER_H

#include <stddef.h>
#include <stdint.h>

/* Integers of 1, 2, 4 or 8 bytes, all from `least` to `least + kinds - 1`. */
typedef struct {
    const void *values;
    ptrdiff_t count, kinds;
    int item_bytes;
    uint64_t least;
} fs_labels;

typedef struct {
    size_t (*workspace_bytes)(ptrdiff_t kinds);
    /* The window is 2 * reach + 1 < 2^31 frames, and the first and last labels repeat past the ends. A tie goes to the
     * frame's own label if it is in the tie, else to the smallest. `out` is like the input, and apart from it. */
    void (*filter)(fs_labels, ptrdiff_t reach, void *out, void *workspace);
} fs_mode_filter_kernels;

#endif
