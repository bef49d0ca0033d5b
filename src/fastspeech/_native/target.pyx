"""Chooses the instruction set, once, at import."""

import os

from fastspeech.errors import InputError


cdef extern from "fastspeech.h" nogil:
    const fs_kernels *fs_target(int index)


cdef const fs_kernels *chosen = fs_target(0)


cdef const fs_kernels *kernels() noexcept nogil:
    return chosen


def available():
    """The targets that this machine can run, widest first."""
    names = []
    while fs_target(len(names)) != NULL:
        names.append(fs_target(len(names)).name.decode("ascii"))
    return names


def current():
    """The target in use."""
    return chosen.name.decode("ascii")


def select(name):
    """Use another target from now on. Plans that exist keep the table that built them."""
    global chosen
    names = available()
    if name not in names:
        raise InputError(
            f"FASTSPEECH_SIMD asks for {name!r}, which this machine cannot run. "
            f"Unset it, or choose from: {', '.join(names)}."
        )
    chosen = fs_target(names.index(name))


if os.environ.get("FASTSPEECH_SIMD"):
    select(os.environ["FASTSPEECH_SIMD"].strip().lower())
