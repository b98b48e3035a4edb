"""Frames for a dataset's rows, from a video or a folder of images."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import imageio_ffmpeg
import numpy as np
from PIL import Image

from ferry.base.errors import FerryError, explained
from ferry.data.frames import Frame, handles
from ferry.data.logs.arrays import recorded_picture
from ferry.data.logs.layout import images_in
from ferry.data.logs.steps import Steps
from ferry.data.spaces import IMAGE_KEY, LARGEST_SIDE, READINGS_KEY


def with_frames(steps: Steps, source: Path) -> Steps:
    if not source.exists():
        raise FerryError(f"There are no frames at {source}. Check the path.")
    frames, shape = list[Frame](), None
    with explained(f"Cannot read the frames in {source}", "Give a video, or a folder of images."):
        for name, pixels in _folder(source) if source.is_dir() else _video(source):
            if pixels.shape != (shape := shape or pixels.shape):
                raise FerryError(
                    f"In {source}, {name} has shape {pixels.shape} and the first {shape}. Make them alike."
                )
            if len(frames) == len(steps.actions):
                raise FerryError(f"It has {len(frames):,} rows, and {source} has more frames. Give one frame a row.")
            frames.append(Frame.holding(pixels))
            frames[-1].spool()
    if not shape or len(frames) != len(steps.actions):
        raise FerryError(
            f"It has {len(steps.actions):,} rows, and {source} has {len(frames):,} frames. Give one frame a row."
        )
    spaces = steps.spaces
    if spaces.observation_size and not spaces.observation_parts[0].keys:
        spaces = spaces.model_copy(
            update={"observation_parts": (spaces.observation_parts[0].model_copy(update={"keys": (READINGS_KEY,)}),)}
        )
    picture = recorded_picture((IMAGE_KEY,) * bool(spaces.observation_size), shape)
    return replace(
        steps,
        spaces=spaces.model_copy(update={"picture": picture}),
        frames=handles(frames)[steps.order],
        next_frames=None,
    )


def read_image(file: Path | BinaryIO, name: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(file) as image:
        _require_sides(name, image.size)
        return np.asarray(image.convert("L" if image.mode == "L" else "RGB"))


def _require_sides(name: str, sides: tuple[int, int]) -> None:
    if max(sides) > LARGEST_SIDE:
        raise FerryError(f"{name} is {sides[0]} by {sides[1]} pixels, past the limit of {LARGEST_SIDE}. Scale it down.")


def _folder(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    for path in images_in(folder):
        yield path.name, read_image(path, path.name)


def _video(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    # Passing frames through stops ffmpeg from repeating or dropping any to even out the rate.
    reader = imageio_ffmpeg.read_frames(str(path.absolute()), output_params=["-fps_mode", "passthrough"])
    width, height = next(reader)["size"]
    _require_sides(path.name, (width, height))
    for number, frame in enumerate(reader):
        yield f"frame {number}", np.frombuffer(frame, np.uint8).reshape(height, width, 3)
