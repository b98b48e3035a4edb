"""From landmarks to the state: a guess from each frame, and an estimate from the last few guesses."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions
from ferry.models.encoder import Encoder
from ferry.models.fitting import fit_pairs
from ferry.models.links import StateTranslator
from ferry.models.networks import Standardiser
from ferry.transfer import estimation
from ferry.transfer.correspondence import DATA, Correspondence, Match
from ferry.transfer.effort import Effort
from ferry.transfer.problem import Problem
from ferry.transfer.reading import Reading
from ferry.transfer.vision.finding import Footage, Views
from ferry.transfer.vision.floor import Heights

IMAGE = "image"
HEAD_STEPS = 4000
HEAD_RATE = 4e-3
USUAL_SHARE = 0.9
CAUTION = 1.2
"""The target's frames are never read quite as well as our drawings of them."""
SHAPE = estimation.Shape(history=4, width=192)
LARGEST_DISAGREEMENT = 1.5
LEAST_CORRELATION = 0.8
SAME_UNITS = 0.2
"""A gain within this of ±1, with an offset within this many deviations of 0, is taken to be exact."""


def learn_head(
    encoder: Encoder, footage: Footage, views: Views, errors: Tensor, heights: Heights | None, effort: Effort
) -> np.ndarray:
    """Train the head on projected landmarks with the finder's `errors`. Return its guess for each footage row."""
    episodes = np.cumsum(footage.data.ages == 0) - 1
    places = errors.new_tensor(footage.studio.lens.project(footage.points, views.draw(episodes[-1] + 1)[episodes]))
    states, scale = errors.new_tensor(footage.data.observations), encoder.standardise_state.scale

    # The worst come from rare poses, such as lying on its back. To expect them always would blur every guess.
    errors = errors[errors.flatten(1).norm(dim=1).argsort()[: int(USUAL_SHARE * len(errors))]]
    levels, level_error = heights or (np.zeros(len(places)), 0.0)
    clues = torch.column_stack([places.flatten(1), places.new_tensor(levels)])

    def misread(exact: Tensor) -> Tensor:
        misses = CAUTION * errors[torch.randint(len(errors), (len(exact),), device=exact.device)].flatten(1)
        return exact + torch.column_stack([misses, level_error * torch.randn_like(exact[:, 0])])

    def loss(exact: Tensor, states: Tensor) -> Tensor:
        return functional.smooth_l1_loss(encoder.interpret(misread(exact)) / scale, states / scale, beta=0.1)

    encoder.standardise = Standardiser.of(misread(clues))
    trained = [*encoder.head.parameters(), *encoder.shortcut.parameters()]
    fit_pairs(trained, loss, clues, states, effort.of(HEAD_STEPS), HEAD_RATE, effort.advance)
    with torch.no_grad():
        return encoder.interpret(misread(clues)).cpu().numpy()


def read_state(problem: Problem, footage: Footage, guesses: np.ndarray, probe: Transitions) -> Reading:
    """Return the second half of G, for the encoded `probe`.

    The last commands say much about velocities, but only where motors act as the source's do. So they are used only if
    the estimate with them agrees with the one without, about as well as it does in the source.
    """
    known, delay = problem.correspondence, problem.delay(probe)
    unused = np.zeros_like(known.action_map().T)
    plain, _ = estimator(problem, known, footage, guesses, probe, unused, 0)
    if delay is None:
        return Reading(plain, known, probe, responds=False)
    ours = Rows.of(probe, problem.source.models.device, SHAPE.history).observations
    if more := _matched_by_data(known, probe, _estimate(plain, ours).cpu().numpy()):
        known = replace(known, readings=known.readings + more)
        plain, _ = estimator(problem, known, footage, guesses, probe, unused, 0)
    aided, windows = estimator(problem, known, footage, guesses, probe, np.linalg.pinv(known.action_map()), delay)
    if delay:
        return Reading(aided, known, probe, [f"The motors answer {delay} step(s) late, so G looks that far ahead."])

    def disagreement(windows: Tensor) -> float:
        return float(
            ((_estimate(aided, windows) - _estimate(plain, windows)) / plain.standardise_state.scale).abs().mean()
        )

    ratio = disagreement(ours) / disagreement(windows[: footage.is_random.sum()])
    return Reading(aided if ratio < LARGEST_DISAGREEMENT else plain, known, probe)


def planned_updates(effort: Effort) -> int:
    return effort.of(HEAD_STEPS) + 2 * effort.of(estimation.STEPS)


def estimator(
    problem: Problem,
    known: Correspondence,
    footage: Footage,
    guesses: np.ndarray,
    probe: Transitions,
    action_map: np.ndarray,
    delay: int,
) -> tuple[StateTranslator, Tensor]:
    """Return it, and the windows that it learned from. The target's own readings stand before the `guesses`."""
    own = known.target.spaces.observation_size
    from_image = tuple(Match(column, own + column, IMAGE) for column in known.missing_readings)
    found = replace(known, target=known.target._replace(spaces=probe.spaces), readings=known.readings + from_image)
    readings = estimation.simulated_readings(found, probe, np.zeros(1), footage.data)
    readings[:, own:] = guesses
    # Under other physics refinement moves far, and would find any slack in what the reward is read from.
    paid = [
        each for each in known.missing_readings if footage.is_tuned and problem.source.models.reward_rests_on([each])
    ]
    simulated = estimation.Simulated(footage.data, readings, action_map, delay, paid)
    return estimation.fit_estimator(found.reading_map(), probe, simulated, problem.source.models, problem.effort, SHAPE)


@torch.no_grad()
def _estimate(translator: StateTranslator, windows: Tensor) -> Tensor:
    return translator.translate(windows)


def _matched_by_data(known: Correspondence, probe: Transitions, states: np.ndarray) -> tuple[Match, ...]:
    """Match each nameless reading to the state, as the image shows it, that it follows closely."""
    matches, free = [], known.missing_readings
    for column in sorted(set(range(known.target.spaces.observation_size)) - {match.target for match in known.readings}):
        reading = probe.observations[:, column]
        if not (free and reading.std()):
            continue
        links = np.nan_to_num([np.corrcoef(reading, states[:, source])[0, 1] for source in free])
        if np.abs(links).max() < LEAST_CORRELATION:
            continue
        source = free.pop(np.abs(links).argmax())
        state, sign = states[:, source], np.sign(links[np.abs(links).argmax()])
        gain = sign * state.std() / reading.std()
        gain = sign if abs(gain - sign) < SAME_UNITS else gain
        offset = state.mean() - gain * reading.mean()
        matches.append(
            Match(source, column, DATA, float(gain), float(offset * (abs(offset) > SAME_UNITS * state.std())))
        )
    return tuple(matches)
