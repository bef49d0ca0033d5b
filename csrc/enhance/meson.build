kernel_sources += files('enhance.c')
