#ifndef FS_HMM_H
#define FS_HMM_H

typedef struct {
    int unwritten;
} fs_hmm_kernels;

#endif
