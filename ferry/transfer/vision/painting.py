"""Colouring the source's layers: in any look at all, or near the target's."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.optics import pixel_places
from ferry.domains.simulator import FULL_LIGHT

PATTERNS = 400
PATTERN_COLOURS = 6
"""The sky, the floor's two, and three things that lie about."""
OWN_COLOURS_SHARE = 0.15
LOOSE_COLOURS_SHARE = 0.2
"""Of pictures in which parts that had one colour each get their own."""
PART_JITTER = 0.06
LOUDEST_NOISE = 0.05


@dataclass(frozen=True)
class Appearance:
    """What the target's frames have shown of its look."""

    colours: Tensor
    """(classes, channels), with NaN for a part that was never seen."""
    backgrounds: Tensor
    """(count, channels, height, width): its frames with the robot wiped out."""
    agreements: list[float]
    """For each sizeable part, the share of the pixels where it should be that show it."""


class Painter:
    """`colours`, (classes, 3), are the source's own."""

    def __init__(self, colours: np.ndarray, channels: int, size: tuple[int, int], device: torch.device) -> None:
        self._own = torch.tensor(colours, dtype=torch.float32, device=device)
        self._own = self._own if channels == 3 else self._own.mean(dim=1, keepdim=True)
        self._groups = torch.tensor(np.unique(colours, axis=0, return_inverse=True)[1].ravel(), device=device)
        self._patterns = _patterns(size).to(device) + len(colours)
        self._noise = torch.randn(PATTERNS // 4, *size, channels, device=device)

    def paint(self, classes: Tensor, shades: Tensor, known: Appearance | None = None) -> Tensor:
        """Turn (count, height, width) layers into (count, channels, height, width), from 0 to 1."""
        count, is_robot = len(classes), classes > 0
        palettes = self._any_palettes(count)
        if known:
            near = known.colours + PART_JITTER * torch.randn_like(palettes[:, : len(self._own)])
            palettes[:, : len(self._own)] = torch.where(near.isnan(), palettes[:, : len(self._own)], near)
        indices = torch.where(is_robot, classes, _any_of(self._patterns, count)).long()
        indices += palettes.shape[1] * torch.arange(count, device=indices.device)[:, None, None]
        pixels = functional.embedding(indices, palettes.flatten(0, 1).clamp(0, 1))
        pixels *= torch.where(is_robot, shades / FULL_LIGHT, self._slopes(count, classes.shape[1:]))[..., None]
        if known:
            pixels = torch.where(is_robot[..., None], pixels, _any_of(known.backgrounds, count).permute(0, 2, 3, 1))
        loudness = LOUDEST_NOISE * pixels.new_empty(count, 1, 1, 1).uniform_() ** 2
        pixels = pixels.addcmul_(_any_of(self._noise, count), loudness).clamp_(0, 1).permute(0, 3, 1, 2)
        # Other renderers, and all real lenses, soften edges.
        pixels[::3] = (pixels[::3] + functional.avg_pool2d(pixels[::3], 3, 1, 1, count_include_pad=False)) / 2
        return pixels

    def _any_palettes(self, count: int) -> Tensor:
        """Return (count, classes + PATTERN_COLOURS, channels)."""
        own = self._own
        palettes = own.new_empty(count, len(own) + PATTERN_COLOURS, own.shape[1]).uniform_()
        # Real things are often dull, and a floor's two colours often alike.
        palettes = palettes.lerp(palettes.mean(dim=2, keepdim=True), torch.rand_like(palettes[..., :1]) ** 3)
        parts, scenery = palettes[:, : len(own)], palettes[:, len(own) :]
        scenery[:, 2] = scenery[:, 1].lerp(scenery[:, 2], (1.5 * torch.rand_like(scenery[:, 1, :1]) - 0.5).clamp(min=0))
        kind = torch.rand_like(parts[:, :1, :1])
        parts[:] = torch.where(kind < LOOSE_COLOURS_SHARE, parts, parts[:, self._groups])
        parts[:] = torch.where(kind > 1 - OWN_COLOURS_SHARE, own, parts) + PART_JITTER / 2 * torch.randn_like(parts)
        return palettes

    def _slopes(self, count: int, size: torch.Size) -> Tensor:
        """Return uneven light, (count, height, width)."""
        return functional.interpolate(self._own.new_empty(count, 1, 3, 3).uniform_(0.8, 1.1), size, mode="bilinear")[
            :, 0
        ]


def _any_of(bank: Tensor, count: int) -> Tensor:
    return bank[torch.randint(len(bank), (count,), device=bank.device)]


def _patterns(size: tuple[int, int]) -> Tensor:
    """Return (PATTERNS, height, width) uint8: a checked floor below a horizon, with a few shapes on top."""

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(PATTERNS, 1, 1).uniform_(low, high)

    def turned(first: Tensor, second: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        return first * angle.cos() + second * angle.sin(), second * angle.cos() - first * angle.sin()

    x, y = torch.tensor(pixel_places(*size), dtype=torch.float32).unbind(dim=2)
    across, up = turned(x, y, uniform(-0.3, 0.3))
    below = uniform(-0.5, 1.8) - up
    depth = uniform(0, 2.2).exp() / below.clamp(min=0.05)
    first, second = turned(across * depth, 2 * depth, uniform(0, 3.2))
    patterns = torch.where(below < 0, 0, 1 + ((first + uniform(0, 2)).floor() + second.floor()) % 2)
    for colour in range(3, PATTERN_COLOURS):
        first, second = turned(x - uniform(-1.3, 1.3), y - uniform(-1.3, 1.3), uniform(0, 3.2))
        is_inside = (first.abs() < uniform(0.15, 0.9)) & (second.abs() < uniform(0.1, 0.5)) & (uniform(0, 1) < 0.15)
        patterns = torch.where(is_inside, colour, patterns)
    return patterns.to(torch.uint8)
