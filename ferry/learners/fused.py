"""TD3's update with its gradients written out, for a CPU. At these sizes, autograd takes longer than the products."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ferry.data.replay import Batch
from ferry.learners.actor_critic import SMOOTHING_LIMIT, SMOOTHING_NOISE, ActorCritic, Restraint, Spring
from ferry.models.critic import Critic
from ferry.models.links import Actor, Chain
from ferry.models.networks import Standardiser


class _Network:
    """A view of ReLU layers, which shares their memory. Each is (..., inputs, outputs) weights and a bias."""

    def __init__(self, standardise: Standardiser, layers: Sequence[Sequence[Tensor]]) -> None:
        self._mean, self._scale = standardise.mean.numpy(), standardise.scale.numpy()
        self._layers = [[part.detach().numpy() for part in layer] for layer in layers]
        self.gradients = [[np.empty_like(part) for part in layer] for layer in self._layers]

    @classmethod
    def of_actor(cls, chain: Chain) -> _Network:
        return cls(chain.actor.standardise, [(layer.weight.T, layer.bias) for layer in chain.actor.network.layers])

    @classmethod
    def of_critic(cls, critic: Critic, first_only: bool = False) -> _Network:
        return cls(critic.standardise, [(w[0], b[0]) for w, b in critic.layers] if first_only else critic.layers)

    def forward(self, observations: np.ndarray, *actions: np.ndarray) -> np.ndarray:
        states = _clamped((observations[:, : len(self._mean)] - self._mean) / self._scale, Standardiser.LIMIT)
        self._inputs = [np.concatenate([states, *actions], axis=1)]
        for weight, bias in self._layers[:-1]:
            hidden = self._inputs[-1] @ weight
            hidden += bias
            torch.from_numpy(hidden).relu_()
            self._inputs.append(hidden)
        return self._inputs[-1] @ self._layers[-1][0] + self._layers[-1][1]

    def backward(self, slopes: np.ndarray, learns: bool = True) -> np.ndarray:
        """From the loss's `slopes` along the last outputs, fill `gradients`; or else return those along the inputs."""
        for depth in reversed(range(len(self._layers))):
            inputs, weight = self._inputs[depth], self._layers[depth][0]
            if learns:
                np.matmul(inputs.mT, slopes, out=self.gradients[depth][0])
                self.gradients[depth][1][:] = np.ones((1, slopes.shape[-2]), np.float32) @ slopes
            if depth or not learns:
                slopes = slopes * weight.mT if slopes.shape[-1] == 1 else slopes @ weight.mT
            if depth:
                slopes = torch.ops.aten.threshold_backward.default(
                    torch.from_numpy(slopes), torch.from_numpy(inputs), 0
                ).numpy()
        return slopes


def _clamped(values: np.ndarray, limit: float) -> np.ndarray:
    return values.clip(-limit, limit)


def _is_plain(chain: Chain) -> bool:
    return [type(link) for link in chain.links] == [Actor] and chain.actor.standardise.mean.is_cpu


class FusedTd3(ActorCritic):
    """It gives what `ActorCritic` does, and leaves to it a GPU, another kind of actor, or another actor's loss."""

    def train(self, batches: Iterable[Batch], move_actor: bool = True, restraint: Restraint | None = None) -> None:
        self._is_fused = _is_plain(self.actor)
        if self._is_fused:
            self._actor, self._critics = _Network.of_actor(self.actor), _Network.of_critic(self.critic)
            self._later_actor = _Network.of_actor(cast(Chain, self.slow_actor))
            self._later_critics = _Network.of_critic(cast(Critic, self.slow_critic))
            self._first_critic = _Network.of_critic(self.critic, first_only=True)
            self._critic_gradients = [torch.from_numpy(part) for layer in self._critics.gradients for part in layer]
            self._actor_gradients = [torch.from_numpy(part.T) for layer in self._actor.gradients for part in layer]
            self._anchor = _Network.of_actor(restraint.anchor) if isinstance(restraint, Spring) else None
        super().train(batches, move_actor, restraint)

    def _step_critic(self, batch: Batch) -> Tensor:
        if not self._is_fused:
            return super()._step_critic(batch)
        observations, actions, returns, later, bootstrap = (column.numpy() for column in batch)
        scale, unit = self.critic.sizes["value_scale"], float(self.critic.reward_unit)
        noise = _clamped(SMOOTHING_NOISE * torch.randn_like(batch.actions).numpy(), SMOOTHING_LIMIT)
        later_actions = _clamped(np.tanh(self._later_actor.forward(later)) + noise, 1)
        later_values = scale * np.minimum(*self._later_critics.forward(later, later_actions)[..., 0])
        if self.bounds:
            later_values = later_values.clip(*(float(bound) / unit for bound in self.bounds))
        wanted = returns / unit + bootstrap * later_values
        errors = scale * self._critics.forward(observations, actions) - wanted[:, None]
        self._critics.backward(2 * scale / errors.size * errors)
        self._critic_descent.apply(self._critic_gradients)
        return torch.as_tensor(np.vdot(errors, errors) / errors.size)

    def _step_actor(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        is_own_loss = type(self).actor_loss is ActorCritic.actor_loss and isinstance(restraint, Spring | None)
        if not (self._is_fused and is_own_loss):
            return super()._step_actor(batch, restraint)
        observations = batch.observations.numpy()
        actions = np.tanh(drives := self._actor.forward(observations))
        values = self._first_critic.forward(observations, actions)
        pull = np.full_like(values, -self.critic.sizes["value_scale"] / len(values))
        slopes = self._first_critic.backward(pull, learns=False)[:, -actions.shape[1] :]
        if self._anchor and isinstance(restraint, Spring):
            slopes += restraint.stiffness / len(values) * (actions - np.tanh(self._anchor.forward(observations)))
        self._actor.backward(slopes * (1 - actions**2) + 2 * self.settings.saturation_penalty / drives.size * drives)
        self._actor_descent.apply(self._actor_gradients)
        return torch.as_tensor(np.vdot(pull, values))
