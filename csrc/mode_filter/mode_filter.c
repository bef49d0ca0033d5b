#include "mode_filter/mode_filter.h"
#include "target.h"

const fs_mode_filter_kernels FS_TARGETED(fs_mode_filter) = {0};
