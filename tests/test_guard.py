"""A library call and the program that makes it leave each other alone."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from conftest import finish, spawn

from damsl_toolkit.runtime.guard import guarded, seeded

CALLER = """
import ctypes, gc, json, os, sys
from pathlib import Path
import torch
import damsl_toolkit

class Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in "a b c mapped e f g h i j".split()]

def state():
    libc = ctypes.CDLL(None)
    libc.mallinfo.restype = Heap
    mapped = libc.mallinfo().mapped
    block = bytes(100 * 2**20)  # Unless told otherwise, glibc maps a block of this size.
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
    return {
        "maps large blocks": libc.mallinfo().mapped > mapped,
        "dynamic MKL": getattr(library, "mkl_serv_get_dynamic", int)(),
        "threads": torch.__config__.parallel_info(),
        "denormals": int((torch.full([2**20], 1e-30) * 1e-10).view(torch.int32).count_nonzero()),
        "random": hash(tuple(torch.get_rng_state().tolist())),
        "collector": gc.get_threshold(),
        "cudnn": (torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark),
    }

recipe, digits = sys.argv[1:]
torch.backends.cudnn.benchmark = True
states = [state()]
damsl_toolkit.evaluate(recipe, digits, episodes=2, workers=1)
damsl_toolkit.evaluate(recipe, digits, episodes=2, workers=1, threads=3, seed=1)
damsl_toolkit.FewShotClassifier(recipe).fit(digits).predict(digits + "/digit-0")
states.append(state())
torch.set_flush_denormal(True)
states.append(state())
damsl_toolkit.evaluate(recipe, digits, episodes=2, workers=1, seed=2)
print(json.dumps([*states, state()]))
"""
LOGGING_PLUGIN = """
import atexit, sys
from damsl_registry import hookimpl

log = open("log.txt", "w")
log.write("never closed")
atexit.register(print, "farewell", file=sys.stderr)

@hookimpl
def damsl_heads():
    return []
"""


@pytest.mark.skipif(sys.platform != "linux", reason="asks glibc")
def test_library_calls_leave_the_process_as_they_found_it(recipe, digits):
    command = [sys.executable, "-c", CALLER, recipe(), digits]
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    ran = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert ran.returncode == 0, ran.stderr
    before, after, flushing, still_flushing = json.loads(ran.stdout)
    assert before["maps large blocks"]
    assert after == before
    assert still_flushing == flushing


@guarded()
def gradient(seed):
    with seeded(seed):
        layer = torch.nn.Linear(8, 8)
        time.sleep(0.01)  # Lets another thread run.
        layer(torch.rand(4, 8)).square().sum().backward()
    return layer.weight.grad.tolist()


def test_the_callers_modes_change_no_answer_and_outlast_the_call():
    expected = gradient(0)
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
            assert gradient(0) == expected
            assert torch.is_inference_mode_enabled()
            assert torch.is_autocast_enabled("cpu")
            assert (torch.ones(1).dtype, torch.ones(1).device.type) == (torch.float64, "meta")
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")


def test_threads_get_the_serial_results_and_leave_the_random_stream():
    expected, stream = [gradient(seed) for seed in range(6)], torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(gradient, range(6))) == expected
    assert torch.equal(torch.get_rng_state(), stream)


def test_the_quick_exit_still_writes_what_a_plugin_left_open(tmp_path):
    plugin = tmp_path / "logging_plugin.py"
    plugin.write_text(LOGGING_PLUGIN)
    ran = finish(spawn("list", "heads", "--plugin", plugin))
    assert (ran.code, ran.err) == (0, "farewell\n")
    assert (tmp_path / "log.txt").read_text() == "never closed"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written_is_an_error():
    command = [sys.executable, "-m", "damsl_toolkit", "show", "fast"]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with open("/dev/full", "w") as full:
        ran = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert ran.returncode != 0
    assert "No space left" in ran.stderr
