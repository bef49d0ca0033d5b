kernel_sources += files('gaussian.c', 'plan.c', 'score.c', 'accumulate.c', 'seed.c', 'whiten.c')
