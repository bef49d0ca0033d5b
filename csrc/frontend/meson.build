kernel_sources += files('fft.c', 'frontend.c', 'plan.c', 'spectrum.c')
