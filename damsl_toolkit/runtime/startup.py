"""What the toolkit's own processes do first, before they import torch. No library call does it."""

import atexit
import ctypes
import gc
import io
import os
import platform
import threading
import time
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
STDERR = 2
BUFFERED_FILES = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom
LARGEST_KEPT = 50 * 2**20
"""Bytes. A batch's activations fit. Larger tensors come seldom, and would leave large holes."""
SECONDS_BETWEEN_TRIMS = 10
"""After a trim the memory in use is faulted in again, so trims must be rare."""

_own_process = False


def own_process() -> None:
    """Tune the process for good. Only the command and its workers may."""
    global _own_process
    if _own_process:
        return
    _own_process = True
    # Torch makes a million objects on import, and scanning them often costs seconds.
    gc.set_threshold(100_000)
    atexit.register(_leave_quickly)
    # By default glibc hands each large tensor back to the kernel, and faults the next one in.
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
        glibc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT)
        threading.Thread(target=_keep_trimming, args=(glibc,), daemon=True).start()


def _leave_quickly() -> None:
    """Python would scan those objects several times more as it ends, for over a second.

    Triton, which torchvision imports, then lists its own as leaks, so nothing further is shown.
    """
    for file in gc.get_objects():
        if type(file) in BUFFERED_FILES:  # Those scans would have closed what a plugin left open.
            with suppress(OSError, ValueError):
                file.flush()
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def _keep_trimming(glibc: ctypes.CDLL) -> None:
    """Small objects that stay, such as remembered features, pin the freed tensors between them.

    Those holes would add up to gigabytes.
    """
    while True:
        time.sleep(SECONDS_BETWEEN_TRIMS)
        glibc.malloc_trim(0)


def is_own_process() -> bool:
    return _own_process
