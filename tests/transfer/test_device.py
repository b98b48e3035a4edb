"""The meta device refuses to mix with CPU tensors as CUDA does, so it finds strays on a machine without a GPU."""

import torch
from support import random_data, recipe

from ferry.data.replay import Replay, Rows
from ferry.learners.actor_critic import actor_loss, critic_loss
from ferry.models.critic import Critic
from ferry.models.dynamics import Dynamics, InverseDynamics, RewardModel
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.transfer.direct import translated_policy
from ferry.transfer.imagination import imagine
from ferry.transfer.matching import action_cycle_loss, direct_translators
from ferry.transfer.source_models import SourceModels

META = torch.device("meta")


def test_every_loss_stays_on_its_device():
    data = random_data(recipe("toys:Point"))
    rows, spaces = Rows.of(data, META), data.spaces
    dynamics, inverse, reward = (model(rows).to(META) for model in (Dynamics, InverseDynamics, RewardModel))
    translators = direct_translators(spaces, spaces, SourceModels(rows, dynamics, inverse, reward, 1, 1))
    source, critic = Policy(Chain([Actor(2, 2, 4)]).to(META), spaces, {"discount": 0.9}), Critic(2, 2, 4).to(META)
    critic.calibrate(rows.rewards)
    actor = translated_policy(source, translators.to_target, spaces).chain
    batch = Replay.holding(imagine(actor, dynamics, reward, rows.draw(4).observations), 4).sample(
        8, 0.9, return_steps=3
    )
    losses = [
        *(model.loss(rows) for model in (dynamics, inverse, reward)),
        action_cycle_loss(translators, rows.observations, rows.actions),
        critic_loss(critic, critic, actor, batch),
        actor_loss(actor, critic, batch.observations, 0.01, None),
    ]
    assert {loss.device for loss in losses} == {META}
