#ifndef FS_MODE_FILTER_H
#define FS_MODE_FILTER_H

typedef struct {
    int unwritten;
} fs_mode_filter_kernels;

#endif
