"""Sound files of every kind that ferry reads, and random damage to them. Run it with a count for a longer search."""

import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pyarrow as pa
import stable_baselines3
from pyarrow import parquet
from support import QUICK_TASK, random_data, recipe

import ferry
from ferry.data.logs.formats import write_log
from ferry.domains.domain import Domain
from ferry.domains.rollout import rollout, uniform
from ferry.domains.tape import Tape
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.models.policy_file import write_policy
from ferry.pipeline.task import load_task

TOKENS = [b"\0", b"\xff" * 4, b"-1", b"1e999", b"9" * 25, b'"', b",", b";", b"\n", b"[[", b"{", b"null", b"nan", b"="]
STATES = np.float32([[0.3, -0.7], [2, 1]])


def read_data(path):
    data = ferry.load_dataset(path)
    assert all(np.isfinite(column).all() for column in data.columns().values())
    assert data.ended[-1]
    return [data.spaces, *data.columns().values()]


def read_policy(path):
    policy = ferry.load_policy(path)
    actions = [policy(np.resize(state, policy.spaces.observation_size)) for state in STATES]
    assert np.isfinite(actions).all()
    return [policy.spaces, actions]


def sound_files(folder):
    """Return each kind's path, the file in it to damage, its reader, and whether damage must always show."""
    data = replace(random_data(recipe("toys:Point"), range(2)), origin="a test")
    for name, kind in {"own.h5": "ferry", "a.hdf5": "d4rl", "a.npz": "npz", "minari": "minari", "npy": "npy"}.items():
        write_log(folder / name, data, kind)
    columns = {"time": 0.1 * np.arange(40), "episode": np.arange(40) // 20, "x [deg]": data.observations[:, 0]}
    columns |= {"y": data.observations[:, 1], "action_0": data.actions[:, 0], "reward": data.rewards}
    np.savetxt(folder / "a.csv", np.column_stack(list(columns.values())), "%.4f", ",", header=",".join(columns))
    parquet.write_table(pa.table(columns), folder / "a.parquet")
    write_policy(folder / "policy", Policy(Chain([Actor(2, 2, 4)]), data.spaces, {"discount": 0.9}))
    small = {"policy_kwargs": {"net_arch": [4]}, "device": "cpu", "seed": 0}
    stable_baselines3.PPO("MlpPolicy", gymnasium.make("Pendulum-v1"), **small).save(folder / "a.zip")
    (folder / "a.toml").write_text(QUICK_TASK)
    with Domain(recipe("toys:Point"), blind=True) as domain:
        steps = rollout(domain, uniform(domain.spaces, np.random.default_rng(0)), [0])
        list(Tape(folder / "a.tape").recording(domain.spaces, steps))
    return {
        **{name: (name, read_data, name == "own.h5") for name in ("own.h5", "a.hdf5", "a.npz", "a.csv", "a.parquet")},
        "minari/data/main_data.hdf5": ("minari", read_data, False),
        "minari/data/metadata.json": ("minari", read_data, False),
        "npy/now_state.npy": ("npy", read_data, False),
        "npy/ferry_spaces.json": ("npy", read_data, False),
        "policy/policy.json": ("policy", read_policy, True),
        "policy/weights.safetensors": ("policy", read_policy, True),
        "a.zip": ("a.zip", read_policy, True),
        "a.toml": ("a.toml", lambda path: load_task(str(path)), False),
        "a.tape": ("a.tape", Tape, False),
    }


def damaged(content, generator):
    content = bytearray(content)
    for _ in range(generator.integers(1, 4)):
        at, token = generator.integers(len(content) + 1), TOKENS[generator.integers(len(TOKENS))]
        match generator.integers(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + generator.integers(1, 30)]
            case 2:
                content[at:at] = token
            case 3 | 4:
                content[at : at + len(token)] = token
            case _:
                content[at : at + 1] = generator.bytes(1)
    return content


def fuzz(folder, tries):
    """Each damaged file is refused with a FerryError, or is read as valid; a checksummed one then as it was."""
    refused = {}
    for name, (opened, read, is_sealed) in sound_files(folder).items():
        whole, expected, refused[name] = (folder / name).read_bytes(), read(folder / opened), 0
        for seed in range(tries):
            # A new file each time, since HDF5 shares what it has open.
            (folder / name).unlink()
            (folder / name).write_bytes(damaged(whole, np.random.default_rng(seed)))
            try:
                with warnings.catch_warnings(action="ignore"):
                    found = read(folder / opened)
                if is_sealed:
                    np.testing.assert_equal(found, expected)
            except ferry.FerryError:
                refused[name] += 1
            except Exception as error:
                raise AssertionError(f"{name}, seed {seed}") from error
        (folder / name).write_bytes(whole)
    return refused


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(fuzz(Path(scratch), int(sys.argv[1])))
