"""G for readings that each mix many of the source's states."""

import copy

import numpy as np
from torch import nn

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions
from ferry.domains.simulator import Simulator
from ferry.learners.exploration import scripted
from ferry.models.fitting import regress
from ferry.models.links import StateTranslator, Unmixer
from ferry.models.networks import Standardiser, linear_layer
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.estimation import HISTORY
from ferry.transfer.state_cycle import Cycle
from ferry.transfer.state_map import learnable_translator

REPLAYS = 4
LINEAR_STEPS = 1000
FIRST_STEPS = 1500
ROUND_STEPS = 1000
LINEAR_RATE = 3e-3
RATE = 1.5e-3


def unmix(
    found: Correspondence, probe: Transitions, simulator: Simulator, cycle: Cycle, with_history: bool = False
) -> tuple[StateTranslator, nn.Linear]:
    """Return G and P's linear part. The cycle cannot rescue a blind start, so G starts from rough labels.

    P follows the correspondence and is not trained: the known effect of actions is what keeps G from collapsing.
    """
    models, spaces = cycle.models, probe.spaces
    with_history |= spaces.observation_size < models.dynamics.state_size
    rows = Rows.of(probe, models.device, HISTORY * with_history)
    to_source = rows.actions.new_tensor(found.action_map())
    labels, known = replayed_states(probe, found.action_map(), simulator)
    readings = rows.observations[known, : spaces.observation_size]
    standardise = Standardiser.of(readings)
    rough = regress(standardise(readings), readings.new_tensor(labels))
    weight = rough.weight.detach() / standardise.scale
    affine = weight.cpu().numpy(), (rough.bias.detach() - weight @ standardise.mean).cpu().numpy()
    unmixer = learnable_translator(affine, spaces, rows.observations, models.dynamics.standardise, Unmixer)
    assert isinstance(unmixer, Unmixer)
    unmixer.suit(rows.observations)
    action_map = linear_layer(to_source, to_source.new_zeros(len(to_source)))
    # The residual joins late: it could fit the probe by itself, and would then know nothing of other states.
    cycle.fit(
        unmixer.translate, [unmixer.curves, *unmixer.linear.parameters()], action_map, rows, LINEAR_STEPS, LINEAR_RATE
    )
    cycle.fit(unmixer.translate, unmixer.parameters(), action_map, rows, FIRST_STEPS, RATE)
    return unmixer, action_map


def extend(start: StateTranslator, to_source: nn.Linear, data: Transitions, cycle: Cycle) -> StateTranslator:
    """Return a copy that also fits the states that a policy has reached since."""
    unmixer = copy.deepcopy(start)
    rows = Rows.of(data, cycle.models.device, start.sizes["history"])
    cycle.fit(unmixer.translate, unmixer.parameters(), to_source, rows, ROUND_STEPS, RATE)
    return unmixer


def replayed_states(probe: Transitions, action_map: np.ndarray, simulator: Simulator) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean source states that the probe's actions lead to, and a mask of the rows that they stand for."""
    labels, known = [], []
    for episode in probe.episodes():
        actions = probe.spaces.normalise(episode.actions) @ action_map.T
        replays = [simulator.episode(scripted(actions), len(episode)).observations for _ in range(REPLAYS)]
        steps = min(map(len, replays))
        labels.append(np.mean([replay[:steps] for replay in replays], axis=0))
        known.append(np.arange(len(episode)) < steps)
    return np.concatenate(labels), np.concatenate(known)
