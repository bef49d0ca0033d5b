kernel_sources += files('fft.c', 'frontend.c', 'plan.c', 'resample.c', 'spectrum.c')
