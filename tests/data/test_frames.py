import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_data, recipe

import ferry
from ferry.data.frames import Frame, load
from ferry.data.spaces import Picture
from ferry.data.store import read_dataset, write_dataset


def picture(shape, dtype="uint8", high=255):
    return Picture(keys=(), shape=shape, dtype=dtype, low=0, high=high, renderer="a test")


@given(st.integers(0, 99), st.sampled_from(["uint8", "uint16", "float32"]), st.integers(16, 40))
def test_a_spooled_frame_is_unchanged(seed, dtype, side):
    pixels = (255 * np.random.default_rng(seed).random((side, 17, 3))).astype(dtype)
    frame = Frame.holding(pixels)
    frame.spool()
    assert frame.load().dtype == dtype
    np.testing.assert_array_equal(frame.load(), pixels)


def test_spooled_frames_leave_memory():
    generator, frames = np.random.default_rng(0), []
    tracemalloc.start()
    for _ in range(100):
        frames.append(Frame.holding(generator.integers(0, 256, (100, 100, 3), np.uint8)))
        frames[-1].spool()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 10 * 100 * 100 * 3


@pytest.mark.parametrize(
    ("stored", "channels"),
    [
        (lambda rgb: rgb, 3),
        (lambda rgb: np.moveaxis(rgb, -1, 0), 3),
        (lambda rgb: np.dstack([rgb, 0 * rgb[..., 0]]), 3),
        (lambda rgb: np.stack([0 * rgb, rgb]), 3),
        (lambda rgb: np.vstack([np.moveaxis(0 * rgb, -1, 0), np.moveaxis(rgb, -1, 0)]), 3),
        (lambda rgb: rgb[..., 0], 1),
        (lambda rgb: rgb[..., :1], 1),
        (lambda rgb: rgb[None, ..., 0], 1),
        (lambda rgb: np.stack([*[0 * rgb[..., 0]] * 3, rgb[..., 0]]), 1),
    ],
)
def test_every_usual_layout_gives_the_latest_frame(stored, channels):
    rgb = np.random.default_rng(0).integers(1, 256, (20, 30, 3), np.uint8)
    frame = stored(rgb)
    assert picture(frame.shape).layout == (20, 30, channels)
    np.testing.assert_array_equal(picture(frame.shape).arrange(frame[None])[0], rgb[..., :channels])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.zeros((20, 21)), "has shape"),
        (np.zeros((20, 20), np.uint8), "type uint8"),
        (np.full((20, 20), np.nan), "finite"),
    ],
)
def test_a_frame_of_another_kind_is_refused(frame, message):
    with pytest.raises(ferry.FerryError, match=message):
        picture((20, 20), "float32", 1).take(frame)


@pytest.mark.parametrize("with_x", [False, True])
def test_a_dataset_keeps_each_frame_once_and_exactly(tmp_path, with_x):
    data = random_data(recipe("toys:FilmedPoint", with_x=with_x), seeds=(0, 1), copies=2)
    write_dataset(tmp_path / "data.h5", data)
    loaded = ferry.load_dataset(tmp_path / "data.h5")
    np.testing.assert_array_equal(loaded.frames, load(data.frames))
    np.testing.assert_array_equal(loaded.next_frames[:19], loaded.frames[1:20])
    assert (loaded.next_frames[19] != loaded.frames[20]).any()
    assert loaded.observations.shape == ((40, 1) if with_x else (40, 3, 24, 32))
    assert loaded.spaces.picture.renderer == "the environment's own"
    with h5py.File(tmp_path / "data.h5") as file:
        assert len(file["images"]) == 42
        assert file["images"].id.get_storage_size() < file["images"].nbytes / 5


def test_a_damaged_frame_is_named(tmp_path):
    write_dataset(path := tmp_path / "data.h5", random_data(recipe("toys:FilmedPoint")))
    with h5py.File(path) as file:
        place = file["images"].id.get_chunk_info(0).byte_offset + 20
    content = bytearray(path.read_bytes())
    content[place] ^= 255
    path.write_bytes(content)
    with pytest.raises(ferry.FerryError, match="Cannot read a frame"):
        read_dataset(path).frames[0].load()
