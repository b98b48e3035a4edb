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
def private_cache(tmp_path_factory):
    os.environ["FERRY_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def same_start_in_any_order(monkeypatch):
    torch.manual_seed(0)
    # Loading a task puts its folder on the import path.
    monkeypatch.setattr(sys, "path", list(sys.path))
