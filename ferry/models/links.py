"""The modules that a policy chains together. Actions between them lie in [-1, 1]."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.models.networks import Mlp, Standardiser, chosen, linear_layer


class Link(nn.Module):
    """One step from observation to action. `sizes` holds the constructor's arguments, for the policy file."""

    sizes: dict[str, Any]

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        """Turn the previous link's `signal` (for the first link, the observations) into the next.

        Also returns the strain, (batch, any size): training keeps it small so that actions do not saturate.
        """
        raise NotImplementedError


class Actor(Link):
    """A state in, an action out. It ignores any columns past its own."""

    def __init__(self, observation_size: int, action_size: int, width: int) -> None:
        super().__init__()
        self.sizes = {"observation_size": observation_size, "action_size": action_size, "width": width}
        self.standardise = Standardiser(observation_size)
        self.network = Mlp([observation_size, width, width, action_size])

    def features(self, states: Tensor) -> Tensor:
        return self.network.features(self.standardise(states[:, : self.sizes["observation_size"]]))

    def drives(self, states: Tensor) -> Tensor:
        """Return (batch, action_size), before the tanh."""
        return self.network.layers[-1](self.features(states))

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        drive = self.drives(signal)
        return drive.tanh(), drive


class Chooser(Actor):
    """An actor that takes the discrete action with the highest drive, which a saturated tanh would hide."""

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        drive = self.drives(signal)
        return chosen(drive), drive


ACTIVATIONS = {
    name: getattr(nn, name)()
    for name in ("ReLU", "Tanh", "ELU", "LeakyReLU", "GELU", "SiLU", "SELU", "Mish", "Sigmoid", "Softplus", "ReLU6")
}


class ImportedActor(Link):
    """Another tool's network, exactly. Its `output` is "tanh", "clip" or "choice"."""

    mean: Tensor
    scale: Tensor
    limit: Tensor
    """Of each standardised reading."""

    def __init__(self, layers: list[int], activation: str, output: str, drive_limit: float | None = None) -> None:
        super().__init__()
        self.sizes = {"layers": layers, "activation": activation, "output": output, "drive_limit": drive_limit}
        for name, value in (("mean", 0.0), ("scale", 1.0), ("limit", torch.inf)):
            self.register_buffer(name, torch.full(layers[:1], value))
        self.network = Mlp(layers, ACTIVATIONS[activation].forward)

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        states = (signal[:, : len(self.mean)] - self.mean) / self.scale
        drive = self.network(states.clamp(-self.limit, self.limit))
        if limit := self.sizes["drive_limit"]:
            drive = drive.clamp(-limit, limit)
        if self.sizes["output"] == "choice":
            return chosen(drive), drive
        return drive.tanh() if self.sizes["output"] == "tanh" else drive.clamp(-1, 1), drive


class ActionTranslator(Link):
    """One domain's action in, the other's out: a linear map plus a residual that reads the observation.

    H and its inverse P are both of this kind. A new one is the identity.
    """

    def __init__(self, observation_size: int, input_size: int, output_size: int, width: int) -> None:
        super().__init__()
        self.sizes = {
            "observation_size": observation_size,
            "input_size": input_size,
            "output_size": output_size,
            "width": width,
        }
        self.standardise = Standardiser(observation_size)
        self.linear = linear_layer(torch.eye(output_size, input_size), torch.zeros(output_size))
        self.residual = Mlp([observation_size + input_size, width, width, output_size])
        self.residual.start_at_zero()

    def correction(self, observations: Tensor, actions: Tensor) -> Tensor:
        states = self.standardise(observations[:, : self.sizes["observation_size"]])
        return self.residual(torch.cat([states, actions], dim=1))

    def unbounded(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Return the translation before it is cut to [-1, 1]."""
        return self.linear(actions) + self.correction(observations, actions)

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        wanted = self.unbounded(observations, signal)
        bounded = wanted.clamp(-1, 1)
        # No gradient passes the bound, so the overshoot is what draws a saturated action back in.
        return bounded, wanted - bounded


class StateTranslator(Link):
    """G: a window of the target's readings in, a state in the source's units out. It comes first in a chain.

    It is a linear map of the latest readings, plus a residual that reads the whole window. The source's state may be
    followed by extra columns, for what the target has and the source lacks.
    """

    def __init__(self, observation_size: int, action_size: int, history: int, state_size: int, width: int) -> None:
        super().__init__()
        self.sizes = {
            "observation_size": observation_size,
            "action_size": action_size,
            "history": history,
            "state_size": state_size,
            "width": width,
        }
        window_size = observation_size + history * (observation_size + action_size)
        self.standardise, self.standardise_state = Standardiser(window_size), Standardiser(state_size)
        self.linear = nn.Linear(observation_size, state_size)
        self.residual = Mlp([window_size, width, width, state_size], functional.silu) if width else None
        if self.residual:
            self.residual.start_at_zero()

    def ignore_actions(self, motors: np.ndarray) -> None:
        """Leave the earlier commands to the masked `motors` out of the window."""
        readings = np.zeros(self.linear.in_features, bool)
        self.standardise.scale[np.hstack([readings, *[motors, readings] * self.sizes["history"]])] = torch.inf

    def _latest(self, windows: Tensor) -> Tensor:
        # Not cut off as the residual's input is: a policy may go far past the readings that set the scale.
        return ((windows - self.standardise.mean) / self.standardise.scale)[..., : self.linear.in_features]

    def translate(self, windows: Tensor) -> Tensor:
        """Map (..., window_size) to (..., state_size)."""
        states = self.linear(self._latest(windows))
        if self.residual:
            states = states + self.residual(self.standardise(windows))
        return self.standardise_state.restore(states)

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        return self.translate(signal), signal[:, :0]


class Unmixer(StateTranslator):
    """A G for readings that each mix many states. It first undoes each sensor's own bend, such as saturation."""

    CURVE_GAIN = 3.0
    LEAST_VARIANCE = 0.01

    low: Tensor
    span: Tensor
    decorrelate: Tensor

    def __init__(self, observation_size: int, action_size: int, history: int, state_size: int, width: int) -> None:
        super().__init__(observation_size, action_size, history, state_size, width)
        self.curves = nn.Parameter(torch.zeros(observation_size, 6))
        self.register_buffer("low", torch.zeros(observation_size))
        self.register_buffer("span", torch.ones(observation_size))
        self.register_buffer("decorrelate", torch.eye(observation_size))

    @torch.no_grad()
    def suit(self, windows: Tensor) -> None:
        """Take the range and correlations of the readings in `windows`, without changing the linear map."""
        latest = super()._latest(windows)
        self.low, high = latest.aminmax(dim=0)
        self.span = (high - self.low).clamp(min=1e-6)
        # Mixtures are nearly collinear, and gradient descent would crawl along their weak directions.
        variances, axes = torch.linalg.eigh(latest.T @ latest / len(latest))
        sizes = (variances + self.LEAST_VARIANCE).sqrt()
        self.decorrelate = axes / sizes
        self.linear.weight.copy_(self.linear.weight @ (axes * sizes))

    def _latest(self, windows: Tensor) -> Tensor:
        latest = super()._latest(windows)
        place = (2 * (latest - self.low) / self.span - 1).clamp(-1, 1)
        ends = torch.stack([place.relu(), (-place).relu()], dim=-1)
        shapes = torch.cat([ends**2, ends**6, ends**20], dim=-1)
        return (latest + self.CURVE_GAIN * (shapes * self.curves).sum(dim=-1)) @ self.decorrelate


class Chain(nn.Module):
    """Links applied in order: (batch, observation_size) to (batch, action_size) in [-1, 1], and their strains."""

    def __init__(self, links: Sequence[Link]) -> None:
        super().__init__()
        self.links = list(links)
        for index, link in enumerate(links):
            self.add_module(str(index), link)
        self.history = links[0].sizes.get("history", 0)
        """How many earlier steps it reads."""

    @property
    def state_translator(self) -> StateTranslator | None:
        return self.links[0] if isinstance(self.links[0], StateTranslator) else None

    @property
    def actor(self) -> Actor:
        return next(link for link in self.links if isinstance(link, Actor))

    def rest(self) -> Chain:
        """Return the links after G, which read translated states."""
        return Chain(self.links[bool(self.state_translator) :])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        signal, strains = observations, []
        for link in self.links:
            signal, strain = link(observations, signal)
            strains.append(strain)
            if isinstance(link, StateTranslator):
                observations = signal
        return signal, torch.cat(strains, dim=1)
