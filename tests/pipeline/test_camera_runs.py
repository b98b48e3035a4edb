import json
import shutil

import imageio_ffmpeg
import numpy as np
import pytest
import safetensors.torch
import toys
from support import python, write_task

import ferry as package
from ferry.cli import main

FILMED = (
    ('[source]\nenv = "toys:Point"', '[source]\nenv = "toys:PaintedPoint"'),
    ('[target]\nenv = "toys:Point"', '[target]\nenv = "toys:FilmedPoint"'),
    ("steps = 1000", "steps = 2500"),
    ("action_rotation = 120", "action_rotation = 60"),
    ("effort = 0.05", "effort = 0.12"),
    ("episodes = 10", "episodes = 10\nvideos = 0"),
)


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def with_arguments(text):
    return "hardware = false", f"hardware = false\nenv_kwargs = {{ {text} }}"


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filmed")
    assert main(["run", str(write_task(folder, *FILMED)), "--out", str(folder / "run"), "--videos", "1"]) == 0
    return folder / "run"


def test_a_policy_is_carried_to_a_camera_that_the_source_never_had(filmed):
    report = report_of(filmed)
    assert report["results"]["direct"] is None
    assert report["results"]["translated"]["success"]["mean"] >= 0.9
    assert report["verdict"] == "transferred"
    assert report["target_steps"] <= 2500


def test_the_video_shows_source_frames_and_belief(filmed):
    assert next(imageio_ffmpeg.read_frames(str(filmed / "videos/median.mp4")))["size"][0] == 3 * 500


def test_the_policy_takes_raw_frames_and_needs_no_simulator(filmed, tmp_path):
    shutil.copytree(filmed / "translated", tmp_path / "policy")
    code = f"""
import sys, ferry, numpy
print(ferry.load_policy({str(tmp_path / "policy")!r})(numpy.zeros((3, 24, 32), "uint8")).shape, "mujoco" in sys.modules)
"""
    assert python(code).split() == ["(2,)", "False"]
    policy, env, turn = package.load_policy(tmp_path / "policy"), toys.FilmedPoint(), np.radians(60)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    observation, _ = env.reset(seed=3)
    for _ in range(20):
        observation, reward, *_ = env.step((rotation @ policy(observation)).clip(-2, 2).astype(np.float32))
    assert reward > -0.25
    with pytest.raises(package.FerryError, match=r"Expected an image of shape \(3, 24, 32\)"):
        policy(observation.T)


@pytest.mark.slow
def test_a_nameless_reading_beside_the_image_is_matched(ferry, tmp_path):
    ferry("run", write_task(tmp_path, *FILMED, with_arguments("with_x = true")), "--out", tmp_path / "run")
    (match, _) = report_of(tmp_path / "run")["correspondence"]["readings"]
    assert (match["target"], match["source"]) == ("ruler[0]", "observation[0]")
    assert match["gain"] == pytest.approx(0.01, rel=0.25)


def test_a_covered_lens_is_called_failed(ferry, tmp_path):
    ferry("run", write_task(tmp_path, *FILMED, with_arguments("covered = true")), "--out", tmp_path / "run")
    assert report_of(tmp_path / "run")["verdict"] == "failed"


@pytest.mark.slow
def test_a_source_that_cannot_be_drawn_still_gives_a_policy_in_doubt(ferry, tmp_path):
    task = write_task(tmp_path, FILMED[1], ("effort = 0.05", "effort = 0.01"))
    assert "The source cannot be drawn" in ferry("run", task, "--out", tmp_path / "run", "--videos", 1)
    assert "without the source's renders" in report_of(tmp_path / "run")["evidence"]["doubts"][0]
    assert report_of(tmp_path / "run")["verdict"] != "transferred"


@pytest.mark.parametrize("method", ["dcc", "unadapted"])
@pytest.mark.usefixtures("hasty")
def test_rivals_read_a_camera(ferry, tmp_path, method):
    task = write_task(tmp_path, *FILMED[:2], ("effort = 0.05", "effort = 0.003"), FILMED[-1])
    ferry("run", task, "--out", tmp_path / "run", "--method", method)
    assert package.load_policy(tmp_path / "run/translated").encoder
    assert (report_of(tmp_path / "run")["target_steps"] > 900) == (method == "dcc")
    assert bool(report_of(tmp_path / "run")["evidence"]["doubts"]) == (method == "unadapted")


def test_resnet18_starts_from_a_file_of_weights_and_is_saved_whole(ferry, tmp_path):
    resnet = pytest.importorskip("torchvision.models").resnet18()
    safetensors.torch.save_file(resnet.state_dict(), tmp_path / "weights.safetensors")
    encoder = 'effort = 0.002\nencoder = "ResNet18"\npretrained = "weights.safetensors"'
    ferry("run", write_task(tmp_path, *FILMED[:2], ("effort = 0.05", encoder), FILMED[-1]), "--out", tmp_path / "run")
    policy = package.load_policy(tmp_path / "run/translated")
    np.testing.assert_allclose(policy.encoder.finder.fine[0].weight.detach(), resnet.conv1.weight.detach(), atol=0.02)
    assert np.isfinite(policy(np.zeros((3, 24, 32), np.uint8))).all()


@pytest.mark.slow
def test_the_report_gives_each_states_error_where_the_truth_is_known(ferry, tmp_path):
    (tmp_path / "pole.toml").write_text("""
source = { env = "InvertedPendulum-v5", steps = 300, episode_steps = 20 }
collect = { source_transitions = 300 }
translate = { rounds = 3, effort = 0.005 }
evaluate = { episodes = 2, videos = 1 }
[target]
env = "InvertedPendulum-v5"
steps = 300
episode_steps = 20
shift.camera = { size = 24, keep = "slider*" }
""")
    ferry("run", tmp_path / "pole.toml", "--out", tmp_path / "run")
    errors = report_of(tmp_path / "run")["state_errors"]
    assert list(errors) == ["slider.position", "hinge.position", "slider.velocity", "hinge.velocity"]
    assert errors["slider.velocity"] < errors["hinge.velocity"] / 2
    assert "How far the translated state" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ([('[source]\nenv = "toys:Point"', '[source]\nenv = "toys:FilmedPoint"')], [], "must read states"),
        (FILMED, ["--method", "scratch"], "is not for a target"),
        ([], ["--method", "unadapted"], "is only for a target"),
        ([("rounds = 3", "pretrained = true")], [], 'encoder = "resnet18"'),
    ],
)
def test_what_cannot_work_is_refused_before_training(ferry, tmp_path, changes, options, message):
    assert message in ferry("run", write_task(tmp_path, *changes), "--out", tmp_path / "run", *options, fails=True)
    assert not (tmp_path / "run/source").exists()
