/* The fastspeech core. It needs no Python, starts no threads and allocates nothing: the caller owns all memory. */
#ifndef FASTSPEECH_H
#define FASTSPEECH_H

#include "frontend/frontend.h"
#include "gaussian/gaussian.h"
#include "hmm/hmm.h"
#include "mode_filter/mode_filter.h"
#include "network/network.h"
#include "enhance/enhance.h"
#include "nmf/nmf.h"
#include "svm/svm.h"

/* Every kernel, compiled for one instruction set. A plan belongs to the table that built it. */
typedef struct {
    const char *name;
    int lanes; /* floats in a vector */
    const fs_frontend_kernels *frontend;
    const fs_nmf_kernels *nmf;
    const fs_gaussian_kernels *gaussian;
    const fs_hmm_kernels *hmm;
    const fs_svm_kernels *svm;
    const fs_mode_filter_kernels *mode_filter;
    const fs_network_kernels *network;
    const fs_enhance_kernels *enhance;
} fs_kernels;

/* The tables that this processor can run, widest first; NULL past the last. */
const fs_kernels *fs_target(int index);

#endif
