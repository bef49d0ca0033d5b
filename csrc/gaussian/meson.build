kernel_sources += files('gaussian.c')
