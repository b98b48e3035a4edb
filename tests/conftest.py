import os
import sys

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
# For child processes. On a busy machine, threads wait for each other at every small product.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, worker_id):
    """Parallel workers share it, and so train each source once."""
    folder = tmp_path_factory.getbasetemp()
    os.environ["FERRY_CACHE"] = str((folder if worker_id == "master" else folder.parent) / "cache")


@pytest.fixture
def hasty(monkeypatch):
    """Cut the work that a low effort does not, for tests that ask little of the policy."""
    monkeypatch.setattr("ferry.transfer.state_cycle.FEWEST_STEPS", 8)
    monkeypatch.setattr("ferry.transfer.calming.STEPS", 10)
    monkeypatch.setattr("ferry.transfer.variation.COPYING_EFFORT", 0.02)


@pytest.fixture(autouse=True)
def same_start_in_any_order(monkeypatch):
    torch.manual_seed(0)
    # Loading a task puts its folder on the import path.
    monkeypatch.setattr(sys, "path", list(sys.path))
