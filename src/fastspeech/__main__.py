"""Starts the command line as a process of its own."""

import gc
import os


def run() -> None:
    # The kernels have their own threads, and BLAS's would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, and a command on one clip is mostly imports.
    gc.set_threshold(100_000)
    # Once it has freed a block this large, glibc reuses smaller ones instead of asking the system for each.
    bytes(16 << 20)
    from fastspeech.cli import main

    try:
        main(prog_name="fastspeech")
    finally:
        gc.freeze()  # Spares the last collection.


if __name__ == "__main__":
    run()
