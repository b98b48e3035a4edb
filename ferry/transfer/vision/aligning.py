"""Finding the target's camera and colours, from the landmarks in its frames."""

import numpy as np
import torch
from scipy import linalg, optimize
from torch import Tensor
from torch.nn import functional

from ferry.domains.simulator import FULL_LIGHT
from ferry.transfer.vision.finding import WIDE, Footage, Views
from ferry.transfer.vision.painting import Appearance

COMPARED_ROWS = 1000
FEWEST_STARTS = 25
FIRST_GUESSES = 150
FOLLOWED_GUESSES = 3
FARTHEST = 1.6
"""As a share of the range that the finder learned."""
LEAST_ERROR = 0.004
TAIL = 5
"""Degrees of freedom of Student's t, whose tails forgive frames that were misread."""
PRIOR = 1.5
"""Half the precision of a uniform draw from -1 to 1."""
LEAST_CONTRAST = 0.05
VISIBLE_PIXELS = 8
"""In a typical frame, for a part to count as evidence."""
MATCHED_FRAMES = 128
SEARCHED_ROWS = 40_000
FACING = 0.8
FEWEST_PIXELS = 20
WIPED_PIXELS = 3


def fit_view(footage: Footage, found: Tensor, ages: np.ndarray, errors: Tensor, start: np.ndarray | None) -> np.ndarray:
    """Return the view through which the source's random steps make the landmarks `found` in the probe likeliest.

    The likelihood is narrow across what a body cannot do, such as stretch, and wide along its joints. So the fit rests
    on the robot's shape, and hardly on how it moves. A camera that stands further round looks just like an arm that
    has turned on its base, so the episodes' first frames, at `ages` 0, count apart. `errors` are the finder's.
    """
    lens, places, episodes = footage.studio.lens, found.flatten(1).double().cpu().numpy(), max(np.sum(ages == 0), 1)
    noise = np.diag(errors.abs().quantile(0.75, dim=0).flatten().cpu().numpy() ** 2 + LEAST_ERROR**2)
    pairs = [(footage.points[footage.is_random], places)]
    pairs += [(footage.points[footage.data.ages == 0], places[ages == 0])] * bool(episodes >= FEWEST_STARTS)
    pairs = [(_thinned(points), _thinned(seen)) for points, seen in pairs]

    def surprise(view: np.ndarray, points: np.ndarray, seen: np.ndarray) -> float:
        expected = lens.project(points, view).reshape(len(points), -1)
        root = linalg.cholesky(np.cov(expected.T) + noise, lower=True)
        gaps = np.square(linalg.solve_triangular(root, (seen - expected.mean(axis=0)).T, lower=True)).sum(axis=0)
        return np.log(np.diag(root)).sum() + (TAIL + len(root)) / 2 * np.log1p(gaps / TAIL).mean()

    def cost(shares: np.ndarray) -> float:
        # What the frames leave open stays as the usual view has it. An episode's frames count as one sample.
        return float(sum(surprise(shares * WIDE, *pair) for pair in pairs) + PRIOR * shares @ shares / episodes)

    if start is None:
        guesses = sorted(Views().draw(FIRST_GUESSES) / WIDE, key=cost)[:FOLLOWED_GUESSES]
    else:
        guesses = [start / WIDE]
    bounds = [(-FARTHEST, FARTHEST)] * len(WIDE)
    fits = [optimize.minimize(cost, guess, bounds=bounds, options={"maxiter": 40}) for guess in guesses]
    return min(fits, key=lambda fit: fit.fun).x * WIDE


def fit_appearance(footage: Footage, view: np.ndarray, pixels: Tensor, found: Tensor, aspect: float) -> Appearance:
    """Lay the source's likest poses over the frames that they match best, and read off each part's colour."""
    studio, searched = footage.studio, _thinned(np.arange(len(footage.points)), SEARCHED_ROWS)
    expected = found.new_tensor(studio.lens.project(footage.points[searched], view)).flatten(1)
    nearest = [torch.cdist(batch, expected).min(dim=1) for batch in found.flatten(1).split(256)]
    gaps, rows = (torch.cat(column) for column in zip(*nearest, strict=True))
    frames = gaps.argsort()[: len(gaps) // 3 + 1]
    frames = frames[torch.randperm(len(frames))[:MATCHED_FRAMES]]
    shots, pixels = footage.shots[searched[rows[frames].cpu().numpy()]], pixels[frames]
    views, headlights = np.tile(view, (len(shots), 1)), np.tile([0, 0, 1, 0], (len(shots), 1))
    size = pixels.shape[2], pixels.shape[3]
    layers = studio.layers(shots, views, size, headlights, aspect)
    classes, facing = (torch.as_tensor(layer, device=pixels.device) for layer in layers)

    is_wiped = functional.max_pool2d((classes > 0).float()[:, None], 2 * WIPED_PIXELS + 1, 1, WIPED_PIXELS)
    backgrounds, agreements = _filled(pixels, 1 - is_wiped), []
    colours = pixels.new_full((len(studio.colours), pixels.shape[1]), torch.nan)
    for part in range(1, len(colours)):
        if (is_part := classes == part).sum() >= FEWEST_PIXELS:
            # A rounded part faces the camera along its middle, which stays on it if the pose is a little off.
            is_middle = is_part & (facing >= min(int(facing[is_part].median()), FACING * FULL_LIGHT))
            seen, behind = (each.permute(0, 2, 3, 1)[is_middle] for each in (pixels, backgrounds))
            colours[part] = seen.median(dim=0).values
            if is_part.sum() >= VISIBLE_PIXELS * len(pixels):
                stands_out = (seen - behind).norm(dim=1) > (seen - colours[part]).norm(dim=1).clamp(min=LEAST_CONTRAST)
                agreements.append(float(stands_out.float().mean()))
    return Appearance(colours, backgrounds, agreements)


def _filled(pixels: Tensor, is_kept: Tensor) -> Tensor:
    """Fill what is not kept with the mean of the nearest pixels that are."""
    if max(pixels.shape[2:]) == 1:
        return pixels
    sums, shares = (functional.avg_pool2d(part, 2, ceil_mode=True) for part in (pixels * is_kept, is_kept))
    coarse = _filled(sums / shares.clamp(min=1e-6), (shares > 0).float())
    return torch.where(is_kept > 0, pixels, functional.interpolate(coarse, pixels.shape[2:], mode="bilinear"))


def _thinned(rows: np.ndarray, count: int = COMPARED_ROWS) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]
