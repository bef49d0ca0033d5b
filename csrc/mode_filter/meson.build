kernel_sources += files('mode_filter.c')
