from dataclasses import replace

import h5py
import numpy as np
import pytest
from support import random_data, recipe

import ferry
from ferry.data.store import write_dataset


@pytest.fixture(scope="module")
def data():
    return replace(random_data(recipe("Hopper-v5"), range(3)), origin="a test")


@pytest.mark.parametrize("with_rewards", [True, False])
def test_a_dataset_comes_back_whole(tmp_path, data, with_rewards):
    data = data if with_rewards else replace(data, rewards=None)
    write_dataset(tmp_path / "data.h5", data)
    loaded = ferry.load_dataset(tmp_path / "data.h5")
    np.testing.assert_equal(loaded.columns(), data.columns())
    assert (loaded.rewards is not None) == with_rewards
    assert (loaded.spaces, loaded.origin) == (data.spaces, "a test")
    assert loaded.spaces.observation_names[0] == "rootz.position"
    assert loaded.spaces.action_names == ("thigh_joint", "leg_joint", "foot_joint")
    assert loaded.spaces.control_period == pytest.approx(0.008)


def test_the_file_is_chunked_and_versioned(tmp_path, data):
    write_dataset(tmp_path / "data.h5", data)
    with h5py.File(tmp_path / "data.h5", "r+") as file:
        assert file["observations"].chunks
        file.attrs["format_version"] += 1
    with pytest.raises(ferry.FerryError, match="Upgrade ferry"):
        ferry.load_dataset(tmp_path / "data.h5")


def test_damage_is_detected(tmp_path, data):
    path = tmp_path / "data.h5"
    write_dataset(path, data)
    whole = path.read_bytes()
    for damaged in (whole[:-500], whole.replace(data.observations[5].tobytes(), data.observations[6].tobytes())):
        path.write_bytes(damaged)
        with pytest.raises(ferry.FerryError, match="Cannot use the dataset"):
            ferry.load_dataset(path)
