kernel_sources += files('nmf.c')
