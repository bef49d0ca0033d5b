kernel_sources += files('hmm.c', 'plan.c', 'viterbi.c', 'forward_backward.c')
