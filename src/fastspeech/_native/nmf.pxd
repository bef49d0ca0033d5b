from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t
from libc.string cimport strcmp


cdef extern from "nmf/nmf.h" nogil:
    ctypedef enum fs_number:
        FS_FLOAT32
        FS_FLOAT64
        FS_INT16

    ctypedef struct fs_array:
        const void *data
        fs_number type
        int64_t rows
        Py_ssize_t row_step, column_step

    ctypedef enum fs_nmf_solver:
        FS_EUCLIDEAN_DESCENT


cdef inline fs_array borrow(object values, Py_ssize_t columns) except *:
    """A NumPy array of this many columns, or of samples if that is 0. The caller keeps the array alive."""
    cdef Py_buffer view
    cdef fs_array array
    PyObject_GetBuffer(values, &view, PyBUF_RECORDS_RO)
    try:
        if view.ndim != (2 if columns else 1) or (columns and view.shape[1] != columns):
            raise ValueError("The array has the wrong shape.")
        code = view.format + (view.format[0] == c"=")
        if strcmp(code, "f") == 0:
            array.type = FS_FLOAT32
        elif strcmp(code, "d") == 0:
            array.type = FS_FLOAT64
        elif strcmp(code, "h") == 0 and not columns:
            array.type = FS_INT16
        else:
            raise TypeError("The array has the wrong type.")
        array.data, array.rows = view.buf, view.shape[0]
        array.row_step, array.column_step = view.strides[0], view.strides[view.ndim - 1]
        return array
    finally:
        PyBuffer_Release(&view)


cdef inline fs_array rows_of(fs_array array, int64_t first, int64_t last) noexcept nogil:
    array.data = <const char *>array.data + first * array.row_step
    array.rows = last - first
    return array
