import json
from dataclasses import replace

import gymnasium
import h5py
import minari
import numpy as np
import pyarrow as pa
import pytest
import toys
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.vector.utils import batch_space
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from support import random_data, recipe

import ferry
from ferry.data.logs.formats import inspect_log
from ferry.data.logs.layout import Layout
from ferry.data.store import write_dataset

SUFFIXES = {"ferry": ".h5", "d4rl": ".hdf5", "npz": ".npz", "npy": "", "minari": "-v0"}


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def counting(rows):
    return {"observations": np.arange(rows, dtype=float)[:, None], "actions": np.zeros((rows, 1))}


@pytest.mark.parametrize("kind", SUFFIXES)
@pytest.mark.parametrize("env", ["Hopper-v5", "CartPole-v1", "toys:FilmedPoint"])
def test_every_written_format_reads_back_whole(tmp_path, env, kind):
    data = random_data(recipe(env), range(3))
    write_dataset(tmp_path / "own.h5", replace(data, rewards=None) if "Point" in env else data)
    ferry.convert_dataset(tmp_path / "own.h5", tmp_path / f"copy{SUFFIXES[kind]}", format=kind)
    own, copy = (ferry.load_dataset(tmp_path / name) for name in ("own.h5", f"copy{SUFFIXES[kind]}"))
    assert (copy.spaces, list(copy.columns())) == (own.spaces, list(own.columns()))
    for name, column in own.columns().items():
        np.testing.assert_array_equal(copy.columns()[name][:], column[:], strict=True)


@given(st.lists(st.sampled_from(["on", "on", "terminal", "time-out", "both"]), min_size=1, max_size=30))
def test_without_stored_successors_no_row_borrows_the_next_episodes_first(tmp_path_factory, kinds):
    kinds = np.array(["on", *kinds])
    flags = {"terminals": np.isin(kinds, ["terminal", "both"]), "timeouts": np.isin(kinds, ["time-out", "both"])}
    data = ferry.load_dataset(write_hdf5(tmp_path_factory.mktemp("d4rl") / "a.hdf5", **counting(len(kinds)), **flags))
    kept = [row for row, kind in enumerate(kinds) if flags["terminals"][row] or (kind == "on" and row < len(kinds) - 1)]
    assert data.observations[:, 0].tolist() == kept
    assert data.next_observations[:, 0].tolist() == [row + (kinds[row] == "on") for row in kept]
    assert data.terminated.tolist() == flags["terminals"][kept].tolist()
    assert data.ended.tolist() == [kinds[row] != "on" or row + 1 not in kept for row in kept]


def test_stored_successors_are_used_and_show_an_unflagged_end(tmp_path):
    path = write_hdf5(tmp_path / "a.hdf5", **counting(4), next_observations=[[1.0], [9], [3], [4]])
    data = ferry.load_dataset(path)
    assert (data.next_observations[:, 0].tolist(), data.truncated.tolist()) == ([1, 9, 3, 4], [0, 1, 0, 1])


def test_info_names_faults_by_row(tmp_path):
    steps = np.arange(300) % 100
    readings, timeouts = np.column_stack([steps, np.ones(300), np.sin(steps)]), np.isin(np.arange(300), [99, 200, 299])
    readings[150, 2] = np.nan
    path = write_hdf5(
        tmp_path / "a.hdf5", observations=readings, actions=steps[:, None], rewards=np.ones(300), timeouts=timeouts
    )
    text = ferry.describe_dataset(path)
    for line in (
        "297 transitions in 3 episodes",
        "Returns: mean 99, from 98 to 100",
        "Constant columns: observation[1]\n",
        "observation[2] is not finite at row 150.",
        "Readings jump after row 199.",
        "Dropped 3 row(s)",
    ):
        assert line in text


def test_honest_contacts_are_no_jumps(tmp_path):
    for env in ("Hopper-v5", "HalfCheetah-v5", "ferry/SawyerPush-v0"):
        write_dataset(tmp_path / "own.h5", random_data(recipe(env), range(200), 1500))
        assert "no jumps" in ferry.describe_dataset(tmp_path / "own.h5")


@pytest.fixture
def minari_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def record_with_minari(env):
    buffers = []
    for seed in range(11):
        env.action_space.seed(seed)
        first, actions = env.reset(seed=seed)[0], [env.action_space.sample() for _ in range(4)]
        later, rewards, *_ = zip(*map(env.step, actions), strict=True)
        seen = [first, *later]
        seen = {key: [each[key] for each in seen] for key in first} if isinstance(first, dict) else seen
        ends = {"terminations": [False] * 3 + [seed == 0], "truncations": [False] * 3 + [seed > 0]}
        buffers.append(
            minari.data_collector.EpisodeBuffer(observations=seen, actions=actions, rewards=list(rewards), **ends)
        )
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    return minari.create_dataset_from_buffers("real-v0", buffers, **spaces)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1", "camera"])
def test_minari_and_ferry_read_each_others_datasets(minari_root, env):
    if env == "camera":
        space = gymnasium.spaces.Dict(
            image=gymnasium.spaces.Box(0, 255, (32, 32, 3), np.uint8), x=gymnasium.spaces.Box(-9, 9, (2,))
        )
        built = gymnasium.wrappers.TransformObservation(
            toys.Point(),
            lambda x: {
                "image": toys.draw_point(x, (32, 32), [(0, 0, 0), (200, 0, 0), (0, 200, 0)]),
                "x": np.float32(x),
            },
            space,
        )
    real = record_with_minari(built if env == "camera" else gymnasium.make(env))
    data = ferry.load_dataset(minari_root / "real-v0")
    np.testing.assert_array_equal(data.actions, np.concatenate([episode.actions for episode in real]))
    assert (data.terminated.sum(), data.truncated.sum()) == (1, 10)
    ferry.convert_dataset(minari_root / "real-v0", minari_root / "ours-v0", format="minari")
    ours = minari.load_dataset("ours-v0")
    assert (ours.total_steps, ours.action_space) == (44, real.action_space)
    # `minari list local` fails without it.
    assert minari.list_local_datasets()["ours-v0"]["dataset_size"] >= 0
    for mine, theirs in zip(ours, real, strict=True):
        for name in ("observations", "actions", "rewards", "terminations", "truncations"):
            np.testing.assert_equal(getattr(mine, name), getattr(theirs, name))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_loads_with_an_episode_one_short_and_an_environment_that_is_gone(minari_root):
    record_with_minari(gymnasium.make("Pendulum-v1"))
    with h5py.File(minari_root / "real-v0/data/main_data.hdf5", "a") as file:
        file["episode_2/observations"].resize(4, axis=0)
    metadata = minari_root / "real-v0/data/metadata.json"
    spec = json.dumps({"id": "Gone-v0", "entry_point": "gone:Env", "max_episode_steps": 2})
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"env_spec": spec}))
    assert list(map(len, ferry.load_dataset(minari_root / "real-v0").episodes())) == [4, 4, 3, *[4] * 8]


IMAGE, VECTOR = Box(0, 255, (32, 32, 3), np.uint8), Box(-1, 1, (2, 3))


def store_with_minari(name, observed, acted, **options):
    """Eleven episodes, of which the first falls and the third lacks its last observation."""
    buffers = []
    for seed in range(11):
        seen, taken = batch_space(observed, 4 if seed == 2 else 5), batch_space(acted, 4)
        seen.seed(seed)
        taken.seed(seed)
        ends = {"terminations": [False] * 3 + [seed == 0], "truncations": [False] * 3 + [seed > 0]}
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=seen.sample(), actions=taken.sample(), rewards=[seed, 1.0, 2.0, 3.0], **ends
            )
        )
    minari.create_dataset_from_buffers(name, buffers, observation_space=observed, action_space=acted, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["arrow", "parquet"])
@pytest.mark.parametrize(
    ("observed", "acted", "jpeg"),
    [
        (VECTOR, Box(-2, 2, (2,)), True),
        (Dict(image=IMAGE, inner=Dict(x=VECTOR, gear=Discrete(3))), Discrete(3, start=1), True),
        (IMAGE, Discrete(2), False),
        (Tuple([VECTOR, IMAGE]), Discrete(2), True),
    ],
)
def test_minaris_storages_give_the_same_data(minari_root, kind, observed, acted, jpeg):
    for each in ("hdf5", kind):
        store_with_minari(f"{each}-v0", observed, acted, data_format=each, jpeg_encoding=jpeg)
    usual, other = (inspect_log(Layout(path=str(minari_root / f"{each}-v0"))).data for each in ("hdf5", kind))
    assert (len(other), other.spaces.action_low) == (43, usual.spaces.action_low)
    assert (usual.spaces.picture is None) == (observed is VECTOR)
    np.testing.assert_equal(
        *({name: each[:] for name, each in data.for_users().columns().items()} for data in (other, usual))
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_arrow_episode_that_is_lost_or_would_expand_enormously_is_named(minari_root):
    store_with_minari("real-v0", VECTOR, Discrete(2), data_format="parquet")
    (path := next(minari_root.glob("real-v0/data/1/*.parquet"))).unlink()
    with pytest.raises(ferry.FerryError, match=r"episode_1: It has no \.parquet"):
        ferry.load_dataset(minari_root / "real-v0")
    zeros = pa.table({"observations": pa.FixedSizeListArray.from_arrays(np.zeros(13_000_000), 1000)})
    parquet.write_table(zeros, path)
    with pytest.raises(ferry.FerryError, match="episode_1: It would expand"):
        ferry.load_dataset(minari_root / "real-v0")


def test_robomimic_keeps_its_order_its_rate_and_steps_after_success(tmp_path):
    with h5py.File(tmp_path / "demo.hdf5", "w") as file:
        for number in (10, 2):
            demo = file.create_group(f"data/demo_{number}")
            demo.update(actions=np.full((3, 2), number), rewards=[0, 1, 1], dones=[0, 1, 1], states=np.zeros((3, 9)))
            for name, start in (("obs", 0), ("next_obs", 1)):
                demo[f"{name}/object"] = np.arange(start, start + 3)[:, None]
                demo[f"{name}/eef_quat"] = np.tile([0, 0, 0, 1.0], (3, 1))
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
    data = ferry.load_dataset(tmp_path / "demo.hdf5", quaternion_order="xyzw")
    assert data.spaces.observation_names == ("eef.qx", "eef.qy", "eef.qz", "eef.qw", "object[0]")
    assert (data.actions[:, 0].tolist(), data.spaces.control_period) == ([2, 2, 2, 10, 10, 10], 0.05)
    assert (data.terminated.tolist(), data.next_observations[:, 4].tolist()) == ([0, 0, 1] * 2, [1, 2, 3] * 2)


def test_arrays_by_episode_and_three_npy_files_are_read(tmp_path):
    np.savez(tmp_path / "a.npz", OBS=np.arange(8.0).reshape(2, 4, 1), acts=np.zeros((2, 3, 1)))
    data = ferry.load_dataset(tmp_path / "a.npz")
    assert (data.next_observations[:, 0].tolist(), data.rewards) == ([1, 2, 3, 5, 6, 7], None)
    for name, array in (
        ("now_state", data.observations),
        ("action", data.actions),
        ("next_state", data.next_observations),
    ):
        np.save(tmp_path / f"{name}.npy", array)
    assert ferry.load_dataset(tmp_path).truncated.tolist() == data.truncated.tolist() == [0, 0, 1] * 2


def test_bad_files_are_refused_by_name(tmp_path):
    whole = write_hdf5(tmp_path / "whole.hdf5", **counting(500))
    (tmp_path / "cut.hdf5").write_bytes(whole.read_bytes()[:3000])
    write_hdf5(tmp_path / "ragged.hdf5", **counting(5), rewards=np.zeros(3))
    with h5py.File(write_hdf5(tmp_path / "vast.hdf5", actions=np.zeros((5, 1))), "a") as file:
        file.create_dataset("observations", (10**12, 17), "f4", chunks=True)
    np.savez(tmp_path / "pickled.npz", observations=np.array([{}]), actions=np.zeros((1, 1)))
    (tmp_path / "book.xlsx").write_text("")
    for name, cause in {
        "cut.hdf5": "cut short",
        "ragged.hdf5": "5 actions and 3 rewards, so they part at row 3",
        "vast.hdf5": "past the limit",
        "pickled.npz": "allow_pickle=False",
        "book.xlsx": "format is unknown",
    }.items():
        with pytest.raises(ferry.FerryError, match=f"{name}.*{cause}"):
            ferry.load_dataset(tmp_path / name)
    with pytest.raises(ferry.FerryError, match="exists"):
        ferry.convert_dataset(whole, whole)


def test_a_mix_has_its_shares_in_whole_episodes_without_repeats(tmp_path):
    for number, (episodes, steps) in enumerate([(30, 10), (40, 4)]):
        readings = 1000 * number + np.arange(episodes * (steps + 1.0)).reshape(episodes, -1, 1)
        np.savez(tmp_path / f"{number}.npz", obs=readings, actions=np.full((episodes, steps, 1), number))
    paths = [tmp_path / "0.npz", tmp_path / "1.npz"]
    ferry.mix_datasets(paths, tmp_path / "mix.h5", shares=[3, 1])
    mixed = ferry.load_dataset(tmp_path / "mix.h5")
    assert (len(np.unique(mixed.observations)), mixed.actions.mean()) == (400, 0.25)
    assert {(episode.actions.mean(), len(episode)) for episode in mixed.episodes()} == {(0, 10), (1, 4)}
    with pytest.raises(ferry.FerryError, match="allow from 1 to 400"):
        ferry.mix_datasets(paths, tmp_path / "more.h5", shares=[3, 1], transitions=401)


def test_chosen_rows_save_as_whole_episodes(tmp_path):
    data = ferry.load_dataset(write_hdf5(tmp_path / "a.hdf5", **counting(9)))
    ferry.save_dataset(data[np.array([0, 1, 4, 5])], tmp_path / "b.h5")
    assert ferry.load_dataset(tmp_path / "b.h5").truncated.tolist() == [0, 1, 0, 1]
