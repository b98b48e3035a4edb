"""The same checks over the table of learners, so that adding one adds its tests."""

import copy

import pytest
import torch
from lessons import CASES, CORRIDOR, POINT, STEPS, learn, learned, prepare, stop, success
from support import CPU, recipe

from ferry import load_policy
from ferry.domains.domain import Domain
from ferry.domains.rollout import score
from ferry.learners import training
from ferry.learners.catalogue import LEARNERS
from ferry.learners.exploration import greedy
from ferry.learners.learner import Learner, Lesson
from ferry.learners.settings import LearnerSettings
from ferry.models import checkpoints
from ferry.models.compute import repeatable
from ferry.models.policy_file import write_policy


def same(first, second):
    ours, theirs = (each.policy.chain.state_dict() for each in (first, second))
    return all(torch.equal(ours[key], theirs[key]) for key in ours)


def test_every_learner_has_a_toy():
    assert {name for name, _ in CASES} == set(LEARNERS)


@pytest.mark.parametrize(("name", "env"), CASES)
def test_it_solves_a_toy_task_logs_its_curve_and_acts_the_same_after_a_reload(name, env, tmp_path):
    best, curve = learned(name, env)
    assert success(best.policy, env) >= 0.9
    assert max(curve[-1].steps, curve[-1].progress) >= STEPS[name]
    # Every reward is a cost, so the discount shrinks it.
    assert curve[-1].mean_return < curve[-1].discounted_return < 0
    assert (curve[-1].entropy is not None) == (name in ("sac", "ppo", "trpo", "a2c"))
    if name not in ("ars", "bc", "gail", "mpc"):
        # A random policy's values are those of its noisy episodes.
        slack = 1.5 if curve[-1].entropy is None else 2.0
        assert curve[-1].start_value == pytest.approx(curve[-1].discounted_return, abs=slack)
    write_policy(tmp_path / "policy", best.policy, best.critic)
    states = 4 * torch.rand(50, best.policy.spaces.observation_size).numpy()
    assert (load_policy(tmp_path / "policy").act(states) == best.policy.act(states)).all()


@pytest.mark.parametrize(("name", "env"), [*CASES, ("dqn", "ferry/BitFlip-v0")])
def test_it_repeats_from_a_seed_even_if_it_is_stopped_in_mid_episode(name, env, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(checkpoints, "LONGEST_GAP", 0)
    monkeypatch.setattr("ferry.models.ensemble.MOST_ROUNDS", 2)
    monkeypatch.setattr("ferry.learners.mpc.FEWEST_ROUND_STEPS", 40)
    steps = 100 if name == "mpc" else 260 if LEARNERS[name].reads_logs and name != "gail" else 900
    (first, curve), (other, _) = (learn(name, env, steps, seed) for seed in (1, 2))
    with pytest.raises(KeyboardInterrupt):
        learn(name, env, steps, 1, show=stop, saved_at=tmp_path / "state")
    resumed, resumed_curve = learn(name, env, steps, 1, saved_at=tmp_path / "state")
    assert "Going on from" in capsys.readouterr().out
    assert same(first, resumed)
    assert curve == resumed_curve
    assert not same(first, other)


@pytest.mark.parametrize(("name", "env"), CASES)
@pytest.mark.slow
def test_it_trains_on_from_a_finished_policy_of_another_learner(name, env, monkeypatch):
    for loop in ("off_policy", "offline", "mpc"):
        monkeypatch.setattr(f"ferry.learners.{loop}.WARM_UP_UPDATES", 300)
    start = learned("td3" if env == POINT else "dqn", env)[0]
    before = copy.deepcopy(start)
    # Too few steps for a network to learn the task from nothing.
    steps = 3000 if name == "q-learning" else 250 if LEARNERS[name].needs_logs else 400 if name == "mpc" else 800
    _, curve = learn(name, env, steps, start=start)
    assert curve[-1].success_rate >= 0.9
    assert same(start, before)


def test_episodes_that_do_not_replay_are_cut_at_the_stop_and_not_joined(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LONGEST_GAP", 0)
    with pytest.raises(KeyboardInterrupt):
        learn("td3", "toys:Restless", 900, show=stop, saved_at=tmp_path / "state")
    run = prepare("td3", "toys:Restless", 900)
    run.run(lambda curve: None, tmp_path / "state")
    observations, _, following, _, _, ended = run._learner.replay._contents
    assert ((following[:-16] == observations[16:]).all(dim=1) == (ended[:-16] == 0)).all()


def test_a_damaged_save_starts_afresh(tmp_path, capsys):
    (tmp_path / "state").write_bytes(b"PK\x03\x04 cut short")
    assert same(learn("ars", POINT, 400, saved_at=tmp_path / "state")[0], learn("ars", POINT, 400)[0])
    assert "damaged" in capsys.readouterr().out


def test_the_best_policy_is_kept_when_training_later_collapses():
    good = learned("td3", POINT)[0]

    class Collapsing(Learner):
        policy = copy.deepcopy(good.policy)

        def advance(self, experience):
            if self.done:
                self.policy.chain.actor.network.start_at_zero()
            self.done += 5000

    domain = Domain(recipe(POINT), 16)
    run = training.Training(Collapsing(Lesson(domain.spaces, 10_000, LearnerSettings(), 0, CPU)), domain, domain)
    assert same(run.run(lambda curve: None), good)
    assert run.curve[1].mean_return < run.curve[0].mean_return


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fqi", {"variant": "boosted"}),
        ("fqi", {"variant": "double"}),
        ("lspi", {"basis": "polynomial", "basis_size": 6}),
    ],
)
def test_each_variant_learns_the_values_too(name, settings):
    best, curve = learn(name, CORRIDOR, 2000, **settings)
    assert success(best.policy, CORRIDOR) == 1
    assert curve[-1].start_value == pytest.approx(curve[-1].discounted_return, abs=0.3)


@pytest.mark.parametrize(
    ("env", "is_smooth"), [("MountainCarContinuous-v0", True), (POINT, False), ("Hopper-v5", False)]
)
def test_smooth_noise_is_kept_only_where_it_finds_something(env, is_smooth):
    with repeatable(0, "test"):
        run = prepare("sac", env, 200_000)
        run._learner.advance(run._experience)
    assert run._learner._is_smooth == is_smooth


@pytest.mark.parametrize("env", ["MountainCar-v0", "MountainCarContinuous-v0"])
def test_an_on_policy_learner_starts_from_what_its_scouts_found(env):
    with repeatable(0, "test"):
        run = prepare("ppo", env, 400_000, discount=0.99)
        run._learner.advance(run._experience)
    assert not score(Domain(recipe(env), 4), greedy(run._learner.policy), range(4)).timed_out.any()


@pytest.mark.parametrize("name", ["td3", "sac", "ddpg"])
@pytest.mark.slow
def test_hindsight_solves_a_sparse_task_with_continuous_actions(name):
    assert success(learn(name, "toys:GoalPoint", 6000, noise="gaussian")[0].policy, "toys:GoalPoint") >= 0.9


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
@pytest.mark.slow
def test_hindsight_flips_bits_that_chance_never_matches(strategy):
    best, _ = learn("dqn", "toys:ten_bits", 12_000, hindsight=strategy, width=64, steps_per_update=4)
    assert success(best.policy, "toys:ten_bits") >= 0.9
