#ifndef FS_FRONTEND_H
#define FS_FRONTEND_H

typedef struct {
    int unwritten;
} fs_frontend_kernels;

#endif
