import ast
import json
import os
import subprocess
import sys

import pytest
from support import TESTS, need

ROOT = TESTS.parent
LAYERS = ["cli", "api", "pipeline", "report", "baselines", "transfer", "learners", "domains", "models", "data", "base"]

TINY_SAWYER = """
source = { env = "ferry/SawyerPush-v0", steps = 300, episode_steps = 5 }
target = { env = "ferry/SawyerPush-v0", steps = 100, episode_steps = 5, shift = { mass_scale = { puck = 5 } } }
collect = { source_transitions = 200 }
translate = { rounds = 3, effort = 0.001 }
evaluate = { episodes = 2, videos = 1 }
"""


def imports_of(layer):
    files = [*(ROOT / "ferry" / layer).rglob("*.py"), *(ROOT / "ferry").glob(f"{layer}.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    return {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("ferry.")}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_the_layers(layer):
    assert {module.split(".")[1] for module in imports_of(layer)} <= set(LAYERS[LAYERS.index(layer) :])


def test_transfer_reaches_domains_only_through_the_target_view_and_the_sources_simulator():
    reached = {module for module in imports_of("transfer") if "domains" in module}
    assert reached == {"ferry.domains.target_view", "ferry.domains.simulator"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_a_task_outside_the_checkout_without_opengl(tmp_path, origin):
    def run(*command, **environment):
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        requirement = next(tmp_path.glob("policy_ferry-*.whl"))
    else:
        need((ROOT / ".git").exists(), "a git checkout")
        requirement = f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", requirement)
    installed = {"PYTHONPATH": str(tmp_path / "site"), "MUJOCO_GL": "disable"}
    assert str(tmp_path) in run(sys.executable, "-c", "import ferry; print(ferry.__file__)", **installed)
    assert "sawyer-push" in run("site/bin/ferry", "tasks", **installed)
    (tmp_path / "tiny.toml").write_text(TINY_SAWYER)
    if origin == "git":
        assert "SawyerPush" in run("site/bin/ferry", "check", "tiny.toml", **installed)
        return
    run("site/bin/ferry", "run", "tiny.toml", **installed)
    report = json.loads((tmp_path / "runs/tiny/seed-0/report.json").read_text())
    assert report["results"]["translated"]["episodes"] == 2
    assert (tmp_path / "runs/tiny/seed-0/videos/median.mp4").stat().st_size > 1000
