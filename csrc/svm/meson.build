kernel_sources += files('svm.c', 'kernel.c', 'cache.c', 'working_set.c', 'smo.c', 'newton.c', 'train.c', 'predict.c')
