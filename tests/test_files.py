"""Files that are damaged, absurd or from another version of ferry."""

import json
import shutil
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pytest
import torch
from fuzzing import fuzz
from PIL import Image
from pyarrow import parquet
from support import TESTS, plain_spaces, python

import ferry
from ferry.base.files import hash_value
from ferry.cli import main
from ferry.models.links import Chain, ImportedActor
from ferry.models.policy import Policy

STORED = sorted((TESTS / "stored").iterdir())
UNDER_A_CAP = """
import resource, sys
from pathlib import Path
import ferry, ferry.data.logs.table, ferry.models.policy_file
used = int(Path("/proc/self/statm").read_text().split()[5]) * 4096
resource.setrlimit(resource.RLIMIT_DATA, [used + 400 * 2**20] * 2)
for path in sorted(Path({folder!r}).glob("bomb*")):
    try:
        (ferry.load_policy if "policy" in path.name else ferry.load_dataset)(path)
    except ferry.FerryError as error:
        print(path.name, error)
"""


def test_no_damage_gives_a_traceback_or_passes_a_checksum(tmp_path):
    assert all(fuzz(tmp_path, 25).values())


def write_zeros(path, name):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        for _ in range(500):
            member.write(bytes(2**20))


def test_what_would_expand_enormously_is_refused_under_a_memory_cap(tmp_path):
    shutil.copy(STORED[0] / "run/data/target.h5", tmp_path / "bomb-own.h5")
    with h5py.File(tmp_path / "bomb-own.h5", "r+") as own, h5py.File(tmp_path / "bomb.hdf5", "w") as other:
        del own["observations"]
        for file in (own, other):
            file.create_dataset("observations", (40_000_000, 40), "f4", chunks=True)
        other.create_dataset("actions", (40_000_000, 6), "f4", chunks=True)
    write_zeros(tmp_path / "bomb.npz", "observations.npy")
    shutil.copy(tmp_path / "bomb.npz", tmp_path / "bomb-policy.zip")
    zeros = pa.table(dict.fromkeys(["x", "action"], np.zeros(1_000_000)))
    with parquet.ParquetWriter(tmp_path / "bomb.parquet", zeros.schema) as writer:
        for _ in range(30):
            writer.write_table(zeros)
    (tmp_path / "bomb.csv").write_text("x,action\n1,2\n3,4\n")
    (tmp_path / "frames").mkdir()
    Image.new("1", (12_000, 12_000)).save(tmp_path / "frames/0.png")
    (tmp_path / "bomb.csv").rename(tmp_path / "table.csv")
    (tmp_path / "bomb.toml").write_text('path = "table.csv"\nframes = "frames"')
    shutil.copytree(STORED[0] / "run/source", policy := tmp_path / "bomb-policy")
    header = json.loads((policy / "policy.json").read_text())
    del header["header_sha256"]
    header["links"][0]["sizes"]["width"] = 30_000
    (policy / "policy.json").write_text(json.dumps(header | {"header_sha256": hash_value(header)}))
    refusals = python(UNDER_A_CAP.format(folder=str(tmp_path))).splitlines()
    assert [line for line in refusals if "past the limit" not in line] == []
    assert len(refusals) == 7


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_what_an_earlier_version_stored_opens_whole(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    expected = json.loads((folder / "expected.json").read_text())
    for name, (observation, action) in expected["policies"].items():
        np.testing.assert_allclose(ferry.load_policy(f"run/{name}")(observation), action, atol=1e-5)
    for name, total in expected["datasets"].items():
        columns = ferry.load_dataset(f"run/data/{name}").columns().values()
        assert sum(column.sum(dtype=float) for column in columns) == pytest.approx(total)
    assert ferry.export("run", "policy.onnx", force=True).exists()


@pytest.mark.parametrize("name", ["run.json", "source/policy.json"])
def test_a_newer_version_is_refused_by_name(name, tmp_path, capsys):
    shutil.copytree(STORED[-1], tmp_path, dirs_exist_ok=True)
    header = json.loads((path := tmp_path / "run" / name).read_text())
    path.write_text(json.dumps(header | {"format_version": 99}))
    command = ["run", tmp_path / "tiny.toml", "--out", path.parent] if name == "run.json" else ["export", path.parent]
    assert main(list(map(str, command))) == 1
    assert "format version 99" in capsys.readouterr().err


def test_readings_that_overflow_never_give_an_action_that_is_not_finite(tmp_path):
    import onnxruntime

    actor = ImportedActor([2, 2, 2], "ReLU", "tanh")
    actor.network.layers[0].weight.data.fill_(100)
    actor.network.layers[1].weight.data[:] = torch.tensor([1, -1])
    policy = Policy(Chain([actor]), plain_spaces(2, (1.0, -1.0), (3.0, 1.0)))
    with pytest.raises(ferry.FerryError, match="too large"):
        policy([3e38, 3e38])
    session = onnxruntime.InferenceSession(ferry.export(policy, tmp_path / "policy.onnx"))
    assert session.run(None, {"observation": np.float32([[3e38, 3e38], [np.nan, 0]])})[0].tolist() == [[1, 0]] * 2
