project(
  'fastspeech', 'c', 'cython',
  version: '0.1.0',
  meson_version: '>=1.13',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

subdir('csrc')

py = import('python').find_installation(pure: false)

foreach binding : ['target', 'frontend', 'nmf', 'gaussian', 'hmm', 'svm', 'mode_filter', 'network', 'enhance']
  py.extension_module(
    binding,
    'src/fastspeech/_native' / binding + '.pyx',
    include_directories: core_include,
    # Only `target` holds the kernels; the other bindings reach them through its table.
    link_with: binding == 'target' ? core : [],
    dependencies: libm,
    cython_args: ['-3', '-X', 'boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False'],
    # Bindings hold no hot loops, and build three times faster this way.
    override_options: ['optimization=1', 'warning_level=1'],
    install: true,
    subdir: 'fastspeech/_native',
  )
endforeach

install_subdir('src/fastspeech', install_dir: py.get_install_dir(), install_tag: 'python-runtime')
