#include "enhance/enhance.h"
#include "target.h"

const fs_enhance_kernels FS_TARGETED(fs_enhance) = {0};
