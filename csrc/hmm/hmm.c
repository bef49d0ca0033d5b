#include "hmm/hmm.h"
#include "target.h"

const fs_hmm_kernels FS_TARGETED(fs_hmm) = {0};
