cc = meson.get_compiler('c')
libm = cc.find_library('m', required: false)
core_include = include_directories('.')

kernel_sources = files('table.c')
foreach area : ['frontend', 'nmf', 'gaussian', 'hmm', 'svm', 'mode_filter', 'network', 'enhance']
  subdir(area)
endforeach

targets = {'baseline': ['-DFS_LANES=4']}
dispatch_args = []
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mbmi', '-mpopcnt']
  avx512 = ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']
  if get_option('emulate_avx512')
    avx512 = ['-Wno-psabi']
    dispatch_args += '-DFS_EMULATE_AVX512'
  endif
  targets += {'avx2': ['-DFS_LANES=8'] + avx2, 'avx512': ['-DFS_LANES=16'] + avx2 + avx512}
endif

# clang-cl takes GCC-style options behind a prefix.
prefix = cc.get_argument_syntax() == 'msvc' ? '/clang:' : ''
kernel_args = [prefix + '-ffp-contract=fast', prefix + '-fno-math-errno']

builds = []
foreach name, flags : targets
  builds += static_library(
    'kernels_' + name, kernel_sources,
    c_args: ['-DFS_TARGET=' + name] + flags + kernel_args,
    include_directories: core_include,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach

core = static_library(
  'fastspeech', 'dispatch.c',
  c_args: dispatch_args, link_whole: builds, dependencies: libm, gnu_symbol_visibility: 'hidden', pic: true,
)
