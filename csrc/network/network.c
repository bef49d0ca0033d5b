#include "network/network.h"
#include "target.h"

const fs_network_kernels FS_TARGETED(fs_network) = {0};
