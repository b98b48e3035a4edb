"""What only a GPU can show. `transfer/test_device.py` looks for stray tensors without one."""

import copy

import numpy as np
import pytest
import torch
from lessons import CASES, POINT, STEPS, demonstrations, learn, stop, success
from support import write_task

import ferry
from ferry.data.replay import Replay, Rows, minibatches
from ferry.learners.ddpg import DdpgUpdate
from ferry.learners.settings import LearnerSettings
from ferry.models import checkpoints, graphs
from ferry.models.critic import Critic
from ferry.models.links import Actor, Chain
from ferry.models.policy_file import write_policy

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
CUDA = torch.device("cuda")


def test_a_replayed_update_equals_a_plain_one_as_rates_scales_and_bounds_change(monkeypatch):
    rows = Rows.of(demonstrations(POINT), CUDA)
    sample, start = Replay.holding(rows).sample(640, 0.9, 2), (Chain([Actor(2, 2, 16)]), Critic(2, 2, 16))

    def train():
        update = DdpgUpdate(*(each.to(CUDA) for each in copy.deepcopy(start)), LearnerSettings())
        for number in range(4):
            update.set_learning_rates(1e-2 / (1 + number), 1e-3 * (1 + number))
            update.critic.standardise.observe(rows.observations * (1 + number))
            update.calibrate(rows.rewards * (1 + number))
            update.bounds = rows.rewards.aminmax() if number == 3 else None
            update.train(minibatches([sample], 10), move_actor=number > 0)
        return torch.nn.utils.parameters_to_vector([*update.actor.parameters(), *update.critic.parameters()]), update

    replayed, update = train()
    assert update._graphs._recordings
    monkeypatch.setattr(graphs, "WARM_UP_CALLS", np.inf)
    torch.testing.assert_close(replayed, train()[0])


def test_each_replay_draws_new_random_numbers():
    runner, zeros = graphs.Graphs(), torch.zeros(3, device=CUDA)
    assert len({float(runner.run(torch.randn_like, [zeros]).sum()) for _ in range(8)}) == 8


@pytest.mark.parametrize(("name", "env"), CASES)
def test_it_learns_there_and_its_policy_acts_alike_on_a_cpu(name, env, tmp_path):
    best, _ = learn(name, env, STEPS[name], device=CUDA)
    assert best.policy.device.type == "cuda"
    write_policy(tmp_path / "policy", best.policy, best.critic)
    opened, states = ferry.load_policy(tmp_path / "policy"), demonstrations(env).observations
    assert success(opened, env) >= 0.9
    np.testing.assert_allclose(opened.act(states), best.policy.act(states), atol=1e-4)


@pytest.mark.parametrize("name", ["td3", "ppo", "mopo", "mpc"])
@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_training_that_was_stopped_on_one_device_goes_on_on_the_other(name, first, then, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(checkpoints, "LONGEST_GAP", 0)
    with pytest.raises(KeyboardInterrupt):
        learn(name, POINT, STEPS[name], show=stop, saved_at=tmp_path / "state", device=torch.device(first))
    best, _ = learn(name, POINT, STEPS[name], saved_at=tmp_path / "state", device=torch.device(then))
    assert "Going on from" in capsys.readouterr().out
    assert success(best.policy, POINT) >= 0.9


@pytest.mark.parametrize("device", ["auto", "cuda"])
@pytest.mark.parametrize(
    "shift", ["action_rotation = 120", "reading_mixtures = 6", "reading_noise = 0.05\naction_delay = 1"]
)
def test_a_run_that_was_translated_there_is_evaluated_on_a_cpu(device, shift, tmp_path):
    task, options = write_task(tmp_path, ("action_rotation = 120", shift)), {"out": tmp_path / "run"}
    for stage in (ferry.train_source, ferry.collect_data, ferry.translate):
        stage(task, device=device, **options)
    report = ferry.evaluate(task, device="cpu", videos=0, **options)
    assert report["results"]["translated"]["success"]["mean"] >= 0.7


@pytest.mark.parametrize("method", ["dcc", "finetune", "mpc", "td3-bc"])
def test_the_rivals_run_there(method, tmp_path):
    report = ferry.run(write_task(tmp_path), out=tmp_path / "run", device="cuda", method=method, videos=0)
    assert np.isfinite(report["results"]["translated"]["return"]["mean"])
