"""The meta device refuses to mix with CPU tensors as CUDA does, so it finds strays on a machine without a GPU."""

import torch
import torch.fx.experimental._config
from support import corresponding, random_data, recipe

from ferry.data.replay import Replay, Rows
from ferry.learners.actor_critic import ActorCritic
from ferry.learners.choosing import ChoosingActorCritic
from ferry.learners.ddpg import DdpgUpdate
from ferry.learners.dqn import ActionValues, DqnUpdate
from ferry.learners.sac import SacUpdate
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.models.world import World, imagine
from ferry.transfer import matching
from ferry.transfer.calibration import Calibration
from ferry.transfer.direct import direct_policy
from ferry.transfer.matching import action_cycle_loss
from ferry.transfer.source_models import SourceModels

META = torch.device("meta")


def test_every_loss_stays_on_its_device(monkeypatch):
    # Picking rows by a mask needs values, which the meta device lacks.
    monkeypatch.setattr(torch.fx.experimental._config, "meta_nonzero_assume_all_nonzero", True)
    data = random_data(recipe("toys:Point"))
    rows, spaces = Rows.of(data, META), data.spaces
    models, found = SourceModels(rows, rows), corresponding(recipe("toys:Point"), recipe("toys:Point"))
    translators, inverse, reward = matching.corresponding(found, models), models.inverse, models.reward
    dynamics = models.dynamics.adapted(rows, models.read_actions(rows))
    source, critic = Policy(Chain([Actor(2, 2, 4)]).to(META), spaces, {"discount": 0.9}), Critic(2, 2, 4).to(META)
    critic.calibrate(rows.rewards)
    actor = direct_policy(source, found).chain
    critic = critic.adapted(rows.observations, translators.to_source.linear)
    bound = torch.ones((), device=META)
    batch = Replay.holding(
        imagine(actor, World(dynamics, reward, (-bound, bound), (-bound, bound), bound), rows.draw(4).observations, 5),
        4,
    ).sample(8, 0.9, return_steps=3)
    settings = LearnerSettings()
    updates = [kind(source.chain, critic, settings) for kind in (ActorCritic, DdpgUpdate, ChoosingActorCritic)]
    updates.append(SacUpdate(source.chain, critic, settings, False))
    updates[0].bounds = batch.returns.min(), batch.returns.max()
    losses = [
        *(model.loss(rows) for model in (dynamics, inverse, reward)),
        action_cycle_loss(translators, rows.observations, rows.actions),
        Calibration(found, rows.observations, models)(rows.observations),
        *(update.critic_loss(batch) + update.actor_loss(batch, None) for update in updates),
        DqnUpdate(ActionValues(source.chain.actor, 1.0).to(META), settings, None).loss(batch),
    ]
    assert {loss.device for loss in losses} == {META}
