"""Teaching an encoder to find landmarks, on the source's own pictures."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ferry.data.optics import VIEW_SIZE
from ferry.data.transitions import Transitions
from ferry.domains.simulator import Studio
from ferry.models.encoder import Encoder
from ferry.models.fitting import fit_pairs
from ferry.transfer.effort import Effort
from ferry.transfer.vision.painting import Appearance, Painter

WIDE = np.array([0.85, 0.4, 0.15, 0.25, 0.25, 0.4, 0.35])
"""How far a view may be from the usual one, each way."""
BATCH_SIZE = 32
USES = 8
"""How often each drawing is coloured and learned from."""
HELD_OUT = 512
ANY_LOOK_SHARE = 0.125
"""Of each batch once the target's look is known, in case that is wrong."""
VOTE_WEIGHT = 2.0


class Views(NamedTuple):
    """A range of views about `centre`, as a `share` of the widest."""

    centre: np.ndarray = np.zeros(VIEW_SIZE)
    share: float = 1.0

    def draw(self, count: int) -> np.ndarray:
        return self.centre + self.share * WIDE * (2 * torch.rand(count, VIEW_SIZE).numpy() - 1)


class Footage(NamedTuple):
    """Source steps that `studio` can draw."""

    studio: Studio
    data: Transitions
    points: np.ndarray
    """(rows, landmarks, 3)"""
    is_random: np.ndarray
    """(rows,): whether the row is from a short episode of random actions, as the target's probe is."""
    is_tuned: bool = False
    """Whether it was shot under physics like the target's, and unlike the source's."""

    @property
    def shots(self) -> np.ndarray:
        assert self.data.frames is not None
        return self.data.frames


class Drawings:
    """Random steps of the footage, each drawn through its own view."""

    def __init__(self, encoder: Encoder, footage: Footage, views: Views, count: int) -> None:
        # Early steps count as much as late ones, since a robot that is at its goal hardly moves.
        chances = torch.tensor(1 / (1 + footage.data.ages / 20))
        rows, drawn = torch.multinomial(chances, count, replacement=True).numpy(), views.draw(count)
        ambient, towards = 0.25 + 0.5 * torch.rand(count, 1), torch.randn(count, 3) * 0.6 + torch.tensor([0, 0.4, 1])
        strength = (1 - ambient) * (0.7 + 0.6 * torch.rand(count, 1))
        lights = torch.cat([strength * towards / towards.norm(dim=1, keepdim=True), ambient], dim=1).numpy()
        channels, device = encoder.picture.layout[2], encoder.cells.device
        shots, points, half = footage.shots[rows], footage.points[rows], count // 2
        # An object that is mostly at its goal would otherwise be guessed to be there, and never looked for.
        if half and (others := footage.studio.rearranged(shots[:half])) is not None:
            shots[:half], points[:half] = others, footage.studio.landmarks(others)
        self._draw = partial(footage.studio.layers, shots, drawn, encoder.size, lights, encoder.picture.aspect)
        self._painter = Painter(footage.studio.colours, channels, encoder.size, device)
        self.places = encoder.cells.new_tensor(footage.studio.lens.project(points, drawn))

    @cached_property
    def _layers(self) -> list[Tensor]:
        """They are slow to draw, and a training that was finished before a stop never asks."""
        return [torch.as_tensor(layer, device=self.places.device) for layer in self._draw()]

    def pixels(self, index: Tensor, known: Appearance | None) -> Tensor:
        classes, shades = self._layers
        return self._painter.paint(classes[index], shades[index], known)


def learn_landmarks(
    encoder: Encoder, footage: Footage, views: Views, known: Appearance | None, steps: int, rate: float, effort: Effort
) -> None:
    """Train the finder. Each cell near a landmark learns that it is near, and votes for the exact place."""
    steps = effort.of(steps)
    drawings, unknown = Drawings(encoder, footage, views, steps * BATCH_SIZE // USES), int(ANY_LOOK_SHARE * BATCH_SIZE)

    def loss(index: Tensor, places: Tensor) -> Tensor:
        if known:
            pixels = torch.cat([drawings.pixels(index[:unknown], None), drawings.pixels(index[unknown:], known)])
        else:
            pixels = drawings.pixels(index, None)
        logits, votes = encoder.maps(pixels)
        nearness = (-2 * ((encoder.cells - places[..., None]) / encoder.cell_size).square().sum(dim=2)).softmax(dim=2)
        misses = (votes - places[..., None]).abs().sum(dim=2) / encoder.cell_size
        # The log keeps a landmark that is hidden or out of the picture from drowning the rest.
        return (nearness * (VOTE_WEIGHT * (misses + 0.3).log() - logits.log_softmax(dim=2))).sum(dim=2).mean()

    encoder.train()
    index = torch.arange(len(drawings.places), device=drawings.places.device)
    fit_pairs(encoder.finder, loss, index, drawings.places, steps, rate, effort.advance_images, BATCH_SIZE)
    encoder.eval()


@torch.no_grad()
def typical_errors(encoder: Encoder, footage: Footage, views: Views, known: Appearance | None) -> Tensor:
    """Return the finder's errors on new drawings, (count, landmarks, 2)."""
    drawings = Drawings(encoder, footage, views, HELD_OUT)
    found = [encoder.locate(drawings.pixels(index, known)) for index in torch.arange(HELD_OUT).split(BATCH_SIZE)]
    return torch.cat(found) - drawings.places
