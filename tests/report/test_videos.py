import imageio_ffmpeg
import numpy as np
import pytest
from support import recipe

from ferry.domains.domain import Domain
from ferry.learners.exploration import greedy
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.report.encoding import write_video
from ferry.report.footage import perform
from ferry.report.videos import TITLES, write_videos


def read_video(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    facts = next(reader)
    return facts, [np.frombuffer(frame, np.uint8).reshape(*facts["size"][::-1], 3) for frame in reader]


@pytest.mark.parametrize("count", [1, 7, 41])
def test_every_frame_comes_out_once_at_an_even_size(tmp_path, count):
    write_video(tmp_path / "a b's.mp4", (np.full((33, 51, 3), 6 * index, np.uint8) for index in range(count)), 20)
    facts, frames = read_video(tmp_path / "a b's.mp4")
    assert (facts["codec"], facts["pix_fmt"][:7], facts["size"]) == ("h264", "yuv420p", (52, 34))
    assert [round(frame[8:16, 8:16].mean() / 6) for frame in frames] == list(range(count))


def performances(built):
    spaces = Domain(built).spaces
    policy = Policy(Chain([Actor(spaces.observation_size, spaces.action_size, 4)]), spaces)
    return dict.fromkeys(TITLES, perform("any", built, lambda seed: greedy(policy), [0, 1, 2], lambda count: None))


@pytest.mark.parametrize(
    ("built", "seconds"),
    [
        (recipe("ferry/SawyerPush-v0", episode_steps=4), 0.6),
        (recipe("Hopper-v5", episode_steps=25, terminate_when_unhealthy=False), 0.2),
        (recipe("toys:DrawnPoint"), 1),
        (recipe("toys:OldPoint"), 1),
    ],
)
def test_three_panels_play_in_real_time(tmp_path, built, seconds):
    videos, _ = write_videos(tmp_path / "videos", performances(built), 1, None)
    facts, frames = read_video(tmp_path / videos[0]["file"])
    assert facts["size"][0] == 1500
    assert len(frames) / facts["fps"] == seconds
    assert np.abs(frames[0].astype(int) - frames[-1]).max() > 50


def test_episodes_are_picked_by_the_translated_return(tmp_path):
    shown = performances(recipe("toys:DrawnPoint", length=2))
    videos, _ = write_videos(tmp_path, shown, 3, None)
    returns = shown["translated"].scores.returns
    assert {video["name"]: returns[video["episode"]] for video in videos} == dict(
        zip(("worst", "median", "best"), sorted(returns), strict=True)
    )
