#include "svm/svm.h"
#include "target.h"

size_t FS_TARGETED(fs_svm_train_bytes)(int, int, size_t);
int FS_TARGETED(fs_svm_train)(const fs_svm_problem *, fs_svm_host *, void *, fs_svm_solution *);
size_t FS_TARGETED(fs_svm_plan_bytes)(const fs_svm_model *);
const fs_svm_plan *FS_TARGETED(fs_svm_build_plan)(const fs_svm_model *, void *);
size_t FS_TARGETED(fs_svm_predict_bytes)(const fs_svm_plan *);
int FS_TARGETED(fs_svm_predict)(const fs_svm_plan *, fs_svm_rows, int, int, const fs_svm_outputs *, void *);

const fs_svm_kernels FS_TARGETED(fs_svm) = {
    .train_bytes = FS_TARGETED(fs_svm_train_bytes),
    .train = FS_TARGETED(fs_svm_train),
    .plan_bytes = FS_TARGETED(fs_svm_plan_bytes),
    .plan = FS_TARGETED(fs_svm_build_plan),
    .predict_bytes = FS_TARGETED(fs_svm_predict_bytes),
    .predict = FS_TARGETED(fs_svm_predict),
};
