"""The three policies side by side, from the same start."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from tqdm import tqdm

from ferry.base.console import progress_bar
from ferry.base.errors import FerryError
from ferry.base.files import WriteError, write_bytes
from ferry.models.checkpoints import once
from ferry.report.encoding import write_video
from ferry.report.footage import FRAME_RATE, PANEL_PIXELS, RAY_SECONDS, Performance
from ferry.report.summary import number

CAPTION_PIXELS = 56
BACKGROUND = (24, 28, 34)
TITLES = {
    "source": "Source policy in the source",
    "direct": "Direct: the same policy in the target",
    "translated": "Translated policy in the target",
}
PICKS = {0: (), 1: ("median",), 2: ("worst", "best"), 3: ("worst", "median", "best")}

Imagine = Callable[[np.ndarray], Iterator[np.ndarray]]
"""Draws the source at each of (frames, state_size)."""


def write_videos(
    folder: Path, performances: dict[str, Performance], count: int, camera: str | None, imagine: Imagine | None = None
) -> tuple[list[dict[str, Any]], str | None]:
    """Film episodes by the rank of the translated policy's return, or else its length. Return them, and a note."""
    if not (translated := performances.get("translated")):
        return [], None
    performances = {name: each for name, each in performances.items() if name in TITLES}
    merits = translated.scores.returns if translated.is_paid else translated.scores.lengths
    order = np.argsort(merits, kind="stable").tolist()
    ranks = {"worst": order[0], "median": order[len(order) // 2], "best": order[-1]}
    episodes = {name: ranks[name] for name in PICKS[count]}
    if not episodes:
        return [], None
    lengths = {e: max(len(each.frame_steps(e)) for each in performances.values()) for e in episodes.values()}
    videos: list[dict[str, Any]] = []

    def encode(episode: int, path: Path, bar: tqdm) -> dict[str, np.ndarray]:
        panels = [_panel(TITLES[key], each, episode, camera) for key, each in performances.items()]
        if imagine:
            panels.append(_belief_panel(translated, episode, imagine))
        write_video(path, _side_by_side(panels, lengths[episode], bar), FRAME_RATE)
        return {"bytes": np.fromfile(path, np.uint8)}

    try:
        with progress_bar("videos", sum(lengths[episode] for episode in episodes.values()), "frame") as bar:
            for name, episode in episodes.items():
                path = folder / f"{name}.mp4"
                encoded = once(path.name, partial(encode, episode, path, bar))["bytes"]
                if not path.exists():
                    write_bytes(path, encoded.tobytes())
                    bar.update(lengths[episode])
                videos.append({"name": name, "episode": episode, "file": f"{folder.name}/{name}.mp4"})
    except WriteError:
        raise
    except FerryError as error:
        return videos, f"Videos are missing: {error}"
    if any(each.drawn_by_rays for each in performances.values()):
        return videos, f"There is no OpenGL here, so the videos are drawn coarsely and cut at {RAY_SECONDS:g} seconds."
    return videos, None


def _side_by_side(panels: list[Iterator[np.ndarray]], length: int, bar: tqdm) -> Iterator[np.ndarray]:
    for _ in range(length):
        yield np.hstack([next(panel) for panel in panels])
        bar.update()


def _panel(title: str, performance: Performance, episode: int, camera: str | None) -> Iterator[np.ndarray]:
    scores = performance.scores
    facts = f"return {number(scores.returns[episode])}" if performance.is_paid else "no reward"
    if scores.successes is not None:
        facts += ", success" if scores.successes[episode] else ", no success"
    ended = f"{facts}; ended after {scores.lengths[episode] * performance.period:.1f} s"
    return _captioned(performance.frames(episode, camera), title, facts, ended)


def _belief_panel(performance: Performance, episode: int, imagine: Imagine) -> Iterator[np.ndarray]:
    assert performance.witness
    states = performance.witness.beliefs[episode][performance.whole_steps(episode)]
    facts = "the source, drawn at the translated state"
    return _captioned(imagine(states), "What the policy believes", facts, facts)


def _captioned(frames: Iterator[np.ndarray], title: str, facts: str, ended: str) -> Iterator[np.ndarray]:
    """Yield frames without end: an episode that is over holds its last."""
    caption = _caption(title, facts)
    for frame in frames:
        picture = frame
        if frame.shape != (PANEL_PIXELS, PANEL_PIXELS, 3):
            image = Image.fromarray(frame).convert("RGB")
            picture = np.asarray(ImageOps.pad(image, (PANEL_PIXELS,) * 2, Image.Resampling.BILINEAR, BACKGROUND))
        yield np.vstack([caption, picture])
    held = np.vstack([_caption(title, ended), picture])
    while True:
        yield held


def _caption(title: str, facts: str) -> np.ndarray:
    image = Image.new("RGB", (PANEL_PIXELS, CAPTION_PIXELS), BACKGROUND)
    draw = ImageDraw.Draw(image)
    draw.text((12, 5), title, "white", ImageFont.load_default(20))
    draw.text((12, 31), facts, "lightgray", ImageFont.load_default(16))
    return np.asarray(image)
