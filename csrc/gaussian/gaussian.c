#include "gaussian/gaussian.h"
#include "target.h"

const fs_gaussian_kernels FS_TARGETED(fs_gaussian) = {0};
