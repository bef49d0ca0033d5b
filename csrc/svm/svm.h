#ifndef FS_SVM_H
#define FS_SVM_H

typedef struct {
    int unwritten;
} fs_svm_kernels;

#endif
