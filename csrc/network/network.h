#ifndef FS_NETWORK_H
#define FS_NETWORK_H

typedef struct {
    int unwritten;
} fs_network_kernels;

#endif
