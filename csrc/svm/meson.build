kernel_sources += files('svm.c')
