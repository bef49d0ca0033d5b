kernel_sources += files('network.c')
