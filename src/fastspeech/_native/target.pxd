cdef extern from "fastspeech.h" nogil:
    # Each binding declares its own area's table, and casts to it.
    ctypedef struct fs_kernels:
        const char *name
        int lanes
        const void *frontend
        const void *nmf
        const void *gaussian
        const void *hmm
        const void *svm
        const void *mode_filter
        const void *network
        const void *enhance


cdef const fs_kernels *kernels() noexcept nogil
