kernel_sources += files('activations.c', 'basis.c', 'nmf.c', 'panel.c', 'products.c')
