/* Gathers one target's kernels. Compiled once for each target, like them. */
#include "fastspeech.h"
#include "target.h"

extern const fs_frontend_kernels FS_TARGETED(fs_frontend);
extern const fs_nmf_kernels FS_TARGETED(fs_nmf);
extern const fs_gaussian_kernels FS_TARGETED(fs_gaussian);
extern const fs_hmm_kernels FS_TARGETED(fs_hmm);
extern const fs_svm_kernels FS_TARGETED(fs_svm);
extern const fs_mode_filter_kernels FS_TARGETED(fs_mode_filter);
extern const fs_network_kernels FS_TARGETED(fs_network);
extern const fs_enhance_kernels FS_TARGETED(fs_enhance);

const fs_kernels FS_TARGETED(fs_table) = {
    .name = FS_TARGET_NAME,
    .lanes = FS_LANES,
    .frontend = &FS_TARGETED(fs_frontend),
    .nmf = &FS_TARGETED(fs_nmf),
    .gaussian = &FS_TARGETED(fs_gaussian),
    .hmm = &FS_TARGETED(fs_hmm),
    .svm = &FS_TARGETED(fs_svm),
    .mode_filter = &FS_TARGETED(fs_mode_filter),
    .network = &FS_TARGETED(fs_network),
    .enhance = &FS_TARGETED(fs_enhance),
};
