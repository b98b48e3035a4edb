"""An image translator from the target's own motion, for a source that cannot be drawn."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.transitions import Transitions
from ferry.models.encoder import Encoder
from ferry.models.fitting import fit_pairs
from ferry.models.networks import Mlp
from ferry.transfer.probing import find_delay
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading
from ferry.transfer.state_cycle import Cycle
from ferry.transfer.unmixing import replayed_states, unmix
from ferry.transfer.vision.seen import encoded

LANDMARKS = 16
STEPS = 2500
RATE = 2e-3
RUNS, RUN_FRAMES = 4, 8
"""Of each batch."""
LABEL_STEPS = 12
"""How long a replay stays near the episode whose actions it takes."""
DOUBT = "G was learned without the source's renders, so it may misread the state."


def learn_unaided(encoder: Encoder, problem: Problem, probe: Transitions) -> Reading:
    """Train `encoder` so that its guesses follow rough labels and tell which action was sent; then run the cycle."""
    known, source, effort = problem.correspondence, problem.source, problem.effort
    assert probe.frames is not None
    pixels, scale = encoder.pixels(probe.frames), encoder.standardise_state
    states, is_labelled = replayed_states(probe, known.action_map(), source.simulator)
    labels = pixels.new_zeros(len(probe), encoder.state_size)
    labels[is_labelled] = scale(pixels.new_tensor(states))
    trust = pixels.new_tensor(is_labelled * np.exp(-probe.ages / LABEL_STEPS))
    actions, goes_on = pixels.new_tensor(probe.spaces.normalise(probe.actions)), pixels.new_tensor(~probe.ended)
    inverse = Mlp([3 * encoder.state_size, 128, probe.spaces.action_size], functional.silu).to(pixels.device)

    def loss(starts: Tensor, _: Tensor) -> Tensor:
        rows = (starts[:, None] + torch.arange(RUN_FRAMES, device=starts.device)) % len(probe)
        guesses = scale(encoder(pixels[rows.flatten()])).unflatten(0, rows.shape)
        changes, middle = guesses.diff(dim=1), rows[:, 1:-1]
        told = inverse(torch.cat([guesses[:, 1:-1], changes[:, :-1], changes[:, 1:]], dim=2))
        action_loss = (told - actions[middle]).square().mean(dim=2) * goes_on[middle] * goes_on[rows[:, :-2]]
        return action_loss.mean() + ((guesses - labels[rows]).square().mean(dim=2) * trust[rows]).mean()

    encoder.train()
    starts, trained = torch.arange(len(probe), device=pixels.device), nn.ModuleList([encoder, inverse])
    fit_pairs(trained, loss, starts, starts, effort.of(STEPS), RATE, effort.advance_images, RUNS)
    seen = encoded(probe, encoder.eval())
    found = replace(known, target=known.target._replace(spaces=seen.spaces), readings=())
    translator, to_source = unmix(found, seen, source.simulator, Cycle(source.models, effort), with_history=True)
    responds = find_delay(seen, source.reference) is not None
    return Reading(translator, known, seen, doubts=[DOUBT], responds=responds, unmixed_by=to_source)
