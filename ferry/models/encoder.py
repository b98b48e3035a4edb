"""The first half of the image translator: one frame in, a guess at the source's state out."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.frames import load
from ferry.data.history import Moment
from ferry.data.optics import pixel_places
from ferry.data.spaces import Picture
from ferry.models.backbones import FloorReader, build_backbone
from ferry.models.networks import Mlp, Standardiser

WORKING_SIDE = 96
"""Frames are scaled to about this many pixels squared, in their own proportions."""
MOST_ENLARGEMENT = 1.5
SIDE_STEP = 12
HEAD_WIDTH = 256
SHARPNESS = 2.0
"""Above 1, so that a landmark is put at its likeliest place and not between two."""
LEAST_CONTRAST = 0.02
BATCH_SIZE = 64


def working_size(height: int, width: int) -> tuple[int, int]:
    scale = min(WORKING_SIDE / (height * width) ** 0.5, MOST_ENLARGEMENT) / SIDE_STEP
    return SIDE_STEP * max(round(scale * height), 2), SIDE_STEP * max(round(scale * width), 2)


class Encoder(nn.Module):
    """A convolutional network finds landmarks, and a small one reads the state from their places."""

    cells: Tensor

    def __init__(
        self,
        picture: Picture,
        backbone: str,
        landmarks: int,
        state_size: int,
        reads_floor: bool = False,
        pretrained: bool | str = False,
    ) -> None:
        super().__init__()
        self.picture = picture
        self.sizes: dict[str, Any] = {"backbone": backbone, "landmarks": landmarks, "state_size": state_size}
        height, width, channels = picture.layout
        self.size, self.state_size = working_size(height, width), state_size
        self.finder = build_backbone(backbone, pretrained, channels, 3 * landmarks)
        self.finder.to(memory_format=torch.channels_last)
        self.standardise, self.standardise_state = Standardiser(2 * landmarks + 1), Standardiser(state_size)
        self.head = Mlp([2 * landmarks + 1, HEAD_WIDTH, HEAD_WIDTH, state_size], functional.silu)
        self.shortcut = nn.Linear(2 * landmarks + 1, state_size)
        self.floor: FloorReader | None = None
        if reads_floor:
            self.read_floor(FloorReader(channels, self.size))
        self.eval()
        with torch.no_grad():
            grid = self.finder(torch.zeros(1, channels, *self.size)).shape[2:]
        cells = pixel_places(*grid) * (width / height * grid[0] / grid[1], 1)
        self.register_buffer("cells", torch.tensor(cells, dtype=torch.float32).reshape(-1, 2).T, persistent=False)
        self.cell_size = 2 / grid[0]

    def read_floor(self, reader: FloorReader) -> None:
        self.floor, self.sizes["reads_floor"] = reader, True

    def see(self, moment: Moment) -> Moment:
        """Put the guess for each frame after its readings."""
        assert moment.frames is not None
        return moment._replace(observations=np.hstack([moment.observations, self.read(moment.frames)]), frames=None)

    def pixels(self, frames: np.ndarray) -> Tensor:
        """Turn (count,) handles into (count, channels, *size), from 0 to 1."""
        # A few at a time, since large frames would fill the memory before they are scaled down.
        batches = (frames[start : start + BATCH_SIZE] for start in range(0, len(frames), BATCH_SIZE))
        return torch.cat([self.prepare(torch.from_numpy(load(batch)).to(self.cells.device)) for batch in batches])

    def prepare(self, frames: Tensor) -> Tensor:
        """As `pixels`, from (count, *frame shape) as the environment gives them."""
        picture = self.picture
        levels, shrinks = picture.arrange(frames).float().permute(0, 3, 1, 2), picture.layout[0] > 1.5 * self.size[0]
        scaled = functional.interpolate(levels, self.size, mode="bilinear", antialias=shrinks)
        return (scaled - picture.low) / (picture.high - picture.low)

    def maps(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's logit, (count, landmarks, cells), and its vote, (count, landmarks, 2, cells)."""
        centred = pixels - pixels.mean(dim=(2, 3), keepdim=True)
        contrast = centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt() + LEAST_CONTRAST
        # Only in training, so that a policy sees alike on every device. A CUDA graph cannot hold the cast's cache.
        with torch.autocast("cuda", torch.bfloat16, self.training and pixels.is_cuda, cache_enabled=False):
            outputs = self.finder((centred / contrast).contiguous(memory_format=torch.channels_last))
        outputs = outputs.float().flatten(2).unflatten(1, (-1, 3))
        return outputs[:, :, 0], self.cells + self.cell_size * outputs[:, :, 1:]

    def locate(self, pixels: Tensor) -> Tensor:
        """Return the landmarks' places in the picture, (count, landmarks, 2)."""
        logits, votes = self.maps(pixels)
        return (votes * (SHARPNESS * logits).softmax(dim=2)[:, :, None]).sum(dim=3)

    def interpret(self, clues: Tensor) -> Tensor:
        """Map landmarks' places and then the camera's height, (count, 2 * landmarks + 1), to (count, state_size)."""
        standardised = self.standardise(clues)
        return self.standardise_state.restore(self.shortcut(standardised) + self.head(standardised))

    def forward(self, pixels: Tensor) -> Tensor:
        heights = self.floor(pixels) if self.floor else torch.zeros_like(pixels[:, 0, 0, 0])
        return self.interpret(torch.column_stack([self.locate(pixels).flatten(1), heights]))

    @torch.inference_mode()
    def read(self, frames: np.ndarray) -> np.ndarray:
        """Turn (count,) handles into (count, state_size)."""
        batches = (frames[start : start + BATCH_SIZE] for start in range(0, len(frames), BATCH_SIZE))
        return np.concatenate([self(self.pixels(batch)).cpu().numpy() for batch in batches])
