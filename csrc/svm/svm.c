#include "svm/svm.h"
#include "target.h"

const fs_svm_kernels FS_TARGETED(fs_svm) = {0};
