from cpython.mem cimport PyMem_RawMalloc


cdef inline void *allocate(size_t size) except NULL:
    """Memory for a plan or a workspace. Give it back with PyMem_RawFree."""
    cdef void *memory = PyMem_RawMalloc(size)
    if memory == NULL:
        raise MemoryError(f"Could not get {size // 1000000} MB of working memory.")
    return memory
