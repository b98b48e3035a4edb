"""Frames to an MP4 that every player opens."""

from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from ferry.base.files import atomic_path


def write_video(path: Path, frames: Iterable[np.ndarray], frame_rate: float) -> None:
    """Write every (height, width, 3) uint8 frame once, as H.264 4:2:0. An odd side is padded by a pixel."""
    remaining = iter(frames)
    first = next(remaining)
    options = ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-preset", "veryfast", "-crf", "26", "-movflags", "+faststart"]
    with atomic_path(path) as partial:
        size = first.shape[1], first.shape[0]
        writer = imageio_ffmpeg.write_frames(
            str(partial.absolute()), size, fps=frame_rate, quality=None, macro_block_size=1, output_params=options
        )
        with closing(writer):
            writer.send(None)
            for frame in chain([first], remaining):
                writer.send(np.ascontiguousarray(frame))
