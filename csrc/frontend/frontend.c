#include "frontend/frontend.h"
#include "target.h"

const fs_frontend_kernels FS_TARGETED(fs_frontend) = {0};
