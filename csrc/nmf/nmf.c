#include "nmf/nmf.h"
#include "target.h"

const fs_nmf_kernels FS_TARGETED(fs_nmf) = {0};
