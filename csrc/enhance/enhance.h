#ifndef FS_ENHANCE_H
#define FS_ENHANCE_H

typedef struct {
    int unwritten;
} fs_enhance_kernels;

#endif
