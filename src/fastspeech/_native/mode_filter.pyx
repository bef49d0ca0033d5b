"""Bindings for csrc/mode_filter."""

from libc.stdint cimport uint64_t

from fastspeech._native.target cimport kernels

import numpy as np


cdef extern from "fastspeech.h" nogil:
    ctypedef struct fs_labels:
        const void *values
        Py_ssize_t count, kinds
        int item_bytes
        uint64_t least

    ctypedef struct fs_mode_filter_kernels:
        size_t (*workspace_bytes)(Py_ssize_t) nogil
        void (*filter)(fs_labels, Py_ssize_t, void *, void *) nogil


def filter_integers(labels, Py_ssize_t reach):
    """The filtered labels, or None unless they are native integers in a range that is small enough to count."""
    if labels.ndim != 1 or not len(labels) or not 0 <= reach < 2**30:
        raise ValueError("The labels must be one row, and the reach under 2**30.")
    if labels.dtype.kind not in "iub" or not labels.dtype.isnative:
        return None
    labels = np.require(labels, requirements=["C", "A"])
    least, most = int(labels.min()), int(labels.max())
    if most - least >= min(len(labels) + 1024, 1 << 31):
        return None
    result = np.empty_like(labels)
    cdef const fs_mode_filter_kernels *table = <const fs_mode_filter_kernels *>kernels().mode_filter
    cdef const unsigned char[::1] source = labels.view(np.uint8)
    cdef unsigned char[::1] out = result.view(np.uint8)
    cdef fs_labels described
    described.values, described.count, described.item_bytes = &source[0], len(labels), labels.itemsize
    described.least, described.kinds = least & 0xFFFFFFFFFFFFFFFF, most - least + 1
    cdef unsigned char[::1] workspace = np.empty(table.workspace_bytes(described.kinds), np.uint8)
    with nogil:
        table.filter(described, reach, &out[0], &workspace[0])
    return result
