kernel_sources += files('frontend.c')
