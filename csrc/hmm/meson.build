kernel_sources += files('hmm.c')
