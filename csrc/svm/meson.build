kernel_sources += files('svm.c', 'kernel.c', 'cache.c', 'smo.c', 'train.c', 'predict.c')
