#ifndef FS_GAUSSIAN_H
#define FS_GAUSSIAN_H

typedef struct {
    int unwritten;
} fs_gaussian_kernels;

#endif
