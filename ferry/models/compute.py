"""Where tensors live, and what makes training repeat exactly."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ferry.base.errors import FerryError, describe_unknown
from ferry.base.randomness import seed_global_generators, seed_stream

AUTO, CPU = "auto", torch.device("cpu")


def choose_device(name: str) -> torch.device:
    name, gpus = name.lower(), [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = [AUTO, "cpu", "cuda", *gpus] if gpus else [AUTO, "cpu"]
    if name == AUTO:
        return torch.device("cuda") if torch.cuda.is_available() else CPU
    if name.startswith("cuda") and not gpus:
        raise FerryError("PyTorch finds no CUDA device here. Use --device cpu, or install a CUDA build of PyTorch.")
    if name not in choices:
        raise FerryError(describe_unknown("device", name, choices))
    return torch.device(name)


@contextmanager
def repeatable(seed: int, purpose: str) -> Iterator[None]:
    """Seed every global generator for the block, and leave them and the threads as they were.

    One thread makes sums independent of the number of cores; networks this small gain little from more.
    """
    threads, numpy_state, python_state = torch.get_num_threads(), np.random.get_state(), random.getstate()
    own_seed = next(seed_stream(seed, purpose))
    seed_global_generators(own_seed)
    torch.set_num_threads(1)
    # Adam's moments for idle units decay into denormals, which slow a CPU several times over.
    was_flushing = bool(torch.tensor(1e-40) * 1 == 0)
    torch.set_flush_denormal(True)
    try:
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        with torch.random.fork_rng(gpus), threadpool_limits(1, "blas"):
            torch.manual_seed(own_seed)
            yield
    finally:
        torch.set_flush_denormal(was_flushing)
        torch.set_num_threads(threads)
        np.random.set_state(numpy_state)
        random.setstate(python_state)
