#ifndef FS_NMF_H
#define FS_NMF_H

typedef struct {
    int unwritten;
} fs_nmf_kernels;

#endif
