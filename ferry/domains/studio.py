"""The source's steps, with a way to draw each of them through any view."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image

from ferry.base.errors import FerryError, explained
from ferry.data.frames import Frame, handles, load
from ferry.data.history import Moment
from ferry.data.optics import Eye, Lens, pixel_places, pixel_rays
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.instance import Instance
from ferry.domains.landmarks import MOST_LANDMARKS, choose_landmarks
from ferry.domains.likeness import nearest_rows, poses_at
from ferry.domains.loading import innermost, mujoco_data, mujoco_model, takes_render_mode
from ferry.domains.randomized import Physics, RandomisedDomain
from ferry.domains.rendering.film import best_renderer, film
from ferry.domains.rendering.look import colours_of
from ferry.domains.rendering.poses import loose_pieces, read_pose, set_pose
from ferry.domains.rendering.rays import cast
from ferry.domains.rendering.rig import Rig, free_view, planes
from ferry.domains.rollout import Behaviour, Step, record, rollout

COPIES = 16
MOST_CLASSES = 200
HIDDEN_GROUP = 5
SKETCH_PIXELS = 160
SKETCH_COLOURS = 8
LEAST_COLOUR_GAP = 40
LONG_FROM = 2.5
"""Length over width."""
FULL_LIGHT = 200
"""The shade at which a part has its own colour."""


class Layers(NamedTuple):
    """Pictures that are yet to be coloured, each (count, height, width) uint8."""

    classes: np.ndarray
    """Which part each pixel shows; 0 for the background."""
    shades: np.ndarray


class Studio:
    """Rows that it has shot carry, as their `frames`, whatever it takes to draw them again."""

    lens: Lens
    colours: np.ndarray
    """(classes, 3): each part's own, from 0 to 1."""
    cost: float
    """Of shooting a step, against a plain one."""

    def __init__(self, recipe: Recipe, starts: Iterator[int]) -> None:
        self._recipe, self._starts = recipe, starts

    def shoot(
        self, behaviour: Behaviour, steps: int, episode_steps: int, physics: Physics | None = None
    ) -> Transitions:
        """Record episodes of at most `episode_steps`. Each draws its own `physics`, where that is possible."""
        return self.takes(behaviour, steps, episode_steps, [physics])[0]

    def takes(
        self, behaviour: Behaviour, steps: int, episode_steps: int, kinds: Sequence[Physics | None]
    ) -> list[Transitions]:
        """Shoot `steps` under each kind of physics."""
        latest: list[np.ndarray] = []
        takes = []
        with self._open(any(kinds)) as domain:
            for instance in domain.instances:
                instance.episode_steps = min(episode_steps, domain.episode_steps)

            def behave(moment: Moment) -> np.ndarray:
                latest[:] = [self._snapshot(domain.instances[index]) for index in moment.copies]
                return behaviour(moment)

            def with_snapshots(step: Step) -> Step:
                return step._replace(transitions=replace(step.transitions, frames=handles(map(Frame.holding, latest))))

            for physics in kinds:
                if physics and isinstance(domain, RandomisedDomain):
                    domain.physics = physics
                takes.append(record(map(with_snapshots, rollout(domain, behave, self._starts)), steps))
        return takes

    def settle(self, shots: np.ndarray, aspect: float) -> None:
        """Choose the parts and landmarks, from typical `shots`."""
        raise NotImplementedError

    def landmarks(self, shots: np.ndarray) -> np.ndarray:
        """Return (count, landmarks, 3), in the usual camera's frame."""
        raise NotImplementedError

    def rearranged(self, shots: np.ndarray) -> np.ndarray | None:
        """Return `shots` with each loose object placed as in another of them. None if the scene is one piece."""
        return None

    def over_floor(self, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the usual camera's offsets from the floor's origin, (count, 3), and the floor's normal, in its frame.

        None if there is no floor, or the camera turns.
        """
        return None

    def layers(
        self, shots: np.ndarray, views: np.ndarray, size: tuple[int, int], lights: np.ndarray, aspect: float
    ) -> Layers:
        """Draw each shot through its view. `lights`, (count, 4), weigh the camera's three axes and ambient light.

        The picture is `aspect` times as wide as high, whatever its `size` in pixels.
        """
        pictures, eyes = np.zeros((2, len(shots), size[0] * size[1]), np.uint8), self.lens.eye(views)
        rays = pixel_rays(*size) * (aspect * size[0] / size[1], 1, 1)
        for row, shot in enumerate(shots):
            self._draw(shot.load(), Eye(*(part[row] for part in eyes)), rays, lights[row], pictures[:, row])
        return Layers(*pictures.reshape(2, len(shots), *size))

    def pictures(self, shot: Transitions, states: np.ndarray, size: int) -> Iterator[np.ndarray]:
        """Yield the source, in its own look, at each of `states`. `shot` holds steps like them."""
        raise NotImplementedError

    def _open(self, varied: bool) -> Domain:
        raise NotImplementedError

    def _snapshot(self, instance: Instance) -> np.ndarray:
        raise NotImplementedError

    def _draw(self, snapshot: np.ndarray, eye: Eye, rays: np.ndarray, light: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, (2, pixels), with classes and shades."""
        raise NotImplementedError


class ModelStudio(Studio):
    """Casts rays at a MuJoCo model's geoms, so it needs no OpenGL. Floors count as background."""

    cost = 1

    def __init__(self, recipe: Recipe, starts: Iterator[int], env: object, camera: str | None) -> None:
        super().__init__(recipe, starts)
        self._whole: mujoco.MjModel = mujoco_model(env)
        self._camera = camera
        model: mujoco.MjModel = copy.copy(self._whole)
        self._model = model
        self._data, self._rig = mujoco.MjData(model), Rig(model, camera, free_view(innermost(env)))
        model.geom_group[planes(model)] = HIDDEN_GROUP
        self._classes = 1 + np.arange(model.ngeom) % MOST_CLASSES
        self.lens, self.colours = self._rig.lens, np.vstack([np.zeros(3), colours_of(model)[:MOST_CLASSES]])

    def settle(self, shots: np.ndarray, aspect: float) -> None:
        def locate(geoms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
            self._geoms, self._lengths = geoms, lengths
            return self.landmarks(shots)

        self._geoms, self._lengths = choose_landmarks(self._model, locate, self.lens, aspect)

    def landmarks(self, shots: np.ndarray) -> np.ndarray:
        points, data, geoms = np.empty((len(shots), len(self._geoms), 3), np.float32), self._data, self._geoms
        for row, shot in enumerate(shots):
            set_pose(self._model, data, shot.load())
            position, axes, _ = self._rig.usual_eye(data)
            points[row] = (
                data.geom_xpos[geoms] + self._lengths[:, None] * data.geom_xmat[geoms, 2::3] - position
            ) @ axes
        return points

    def rearranged(self, shots: np.ndarray) -> np.ndarray | None:
        if len(pieces := loose_pieces(self._model)) < 2:
            return None
        poses = load(shots)
        for number, columns in enumerate(pieces):
            poses[:, columns] = np.roll(poses[:, columns], number, axis=0)
        return handles(map(Frame.holding, poses))

    def over_floor(self, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        data, floors, offsets, turns = self._data, np.flatnonzero(planes(self._model)), [], []
        for shot in shots if floors.size else ():
            set_pose(self._model, data, shot.load())
            position, axes, _ = self._rig.usual_eye(data)
            offsets.append(position - data.geom_xpos[floors[0]])
            turns.append(axes)
        if not turns or np.ptp(turns, axis=0).max() > 1e-6:
            return None
        return np.array(offsets) @ turns[0], data.geom_xmat[floors[0], 2::3] @ turns[0]

    def pictures(self, shot: Transitions, states: np.ndarray, size: int) -> Iterator[np.ndarray]:
        assert shot.frames is not None
        poses = poses_at(self._model, shot.observations, load(shot.frames), states)
        return film(self._whole, poses, self._camera, size, best_renderer())

    def _open(self, varied: bool) -> Domain:
        return (RandomisedDomain if varied else Domain)(self._recipe, COPIES)

    def _snapshot(self, instance: Instance) -> np.ndarray:
        return read_pose(mujoco_data(instance.env))

    def _draw(self, snapshot: np.ndarray, eye: Eye, rays: np.ndarray, light: np.ndarray, out: np.ndarray) -> None:
        set_pose(self._model, self._data, snapshot)
        eye = self._rig.in_world(self._data, eye)
        hits = cast(self._model, self._data, eye, rays)
        struck = np.flatnonzero(hits.geoms >= 0)
        shades = (hits.normals[struck] @ (eye.axes @ light[:3])).clip(min=0) + light[3]
        out[0, struck] = self._classes[hits.geoms[struck]]
        out[1, struck] = (FULL_LIGHT * shades).clip(max=255)


class SketchStudio(Studio):
    """For a source that draws itself. Its picture is a flat sheet, whose parts are its colours."""

    cost = 8
    lens = Lens(1.0, 0.4, np.array([0.0, 1.0, 0.0]))

    def pictures(self, shot: Transitions, states: np.ndarray, size: int) -> Iterator[np.ndarray]:
        assert shot.frames is not None
        return (frame.load() for frame in shot.frames[nearest_rows(shot.observations, states, 1)[:, 0]])

    def _open(self, varied: bool) -> Domain:
        arguments = {"render_mode": "rgb_array"} if takes_render_mode(self._recipe.settings) else {}
        with self._rendering():
            return Domain(self._recipe, 1, False, **arguments)

    def _rendering(self) -> AbstractContextManager[None]:
        return explained(f"{self._recipe.settings.env} cannot render", "Give it an rgb_array render mode.")

    def _snapshot(self, instance: Instance) -> np.ndarray:
        with self._rendering():
            frame = instance.render()
            if not isinstance(frame, np.ndarray):
                raise FerryError(f"{self._recipe.settings.env} does not render to an image.")
            picture = Image.fromarray(frame).convert("RGB")
        picture.thumbnail((SKETCH_PIXELS, SKETCH_PIXELS), Image.Resampling.NEAREST, None)
        return np.asarray(picture)

    def settle(self, shots: np.ndarray, aspect: float) -> None:
        sample = load(shots[:: len(shots) // 200 + 1])
        coarse, counts = np.unique(sample.reshape(-1, 3) // 16, axis=0, return_counts=True)
        colours: list[np.ndarray] = []
        for colour in 16.0 * coarse[np.argsort(-counts, kind="stable")] + 8:
            if len(colours) < SKETCH_COLOURS and all(np.linalg.norm(colour - c) > LEAST_COLOUR_GAP for c in colours):
                colours.append(colour)
        self.colours, levels = np.array(colours) / 255, 16.0 * np.indices((16, 16, 16)).transpose(1, 2, 3, 0) + 8
        self._nearest = np.linalg.norm(levels[..., None, :] - colours, axis=-1).argmin(axis=-1).astype(np.uint8)
        classes = self._classify(sample)
        # A part that often vanishes, such as a blend at an edge, has no place to learn.
        shown = [index for index in range(1, len(colours)) if (classes == index).any(axis=(1, 2)).mean() > 0.8]
        if not shown:
            raise FerryError(f"{self._recipe.settings.env} renders nothing that stays in the picture.")
        self._parts, self._places = np.array(shown), pixel_places(*sample.shape[1:3]).reshape(-1, 2)
        # The ends of a long part that keeps its direction pin down the view. One that turns has no first end.
        scatters = np.array([self._moments(picture)[1] for picture in sample]).mean(axis=0)
        variances, axes = np.linalg.eigh(scatters)
        self._is_long, self._along = variances[:, 1] > LONG_FROM**2 * variances[:, 0], axes[..., 1]

    def _moments(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each part's centre, (parts, 2), and the covariance of its pixels' places, (parts, 2, 2)."""
        classes = self._classify(picture).ravel()
        places, masks = self._places[classes > 0], classes[classes > 0] == self._parts[:, None]
        weights = masks / np.maximum(masks.sum(axis=1, keepdims=True), 1)
        centres = weights @ places
        return centres, (weights[:, None] * places.T) @ places - centres[:, :, None] * centres[:, None]

    def _classify(self, pictures: np.ndarray) -> np.ndarray:
        return self._nearest[*np.moveaxis(pictures // 16, -1, 0)]

    def landmarks(self, shots: np.ndarray) -> np.ndarray:
        """Each part's centre, and the ends of long ones."""
        found = []
        for shot in shots:
            centres, scatters = self._moments(shot.load())
            lengths = np.sqrt(3 * np.einsum("pi,pij,pj->p", self._along, scatters, self._along).clip(min=0))
            halves = (lengths[:, None] * self._along)[self._is_long]
            found.append(np.vstack([centres, centres[self._is_long] - halves, centres[self._is_long] + halves]))
        flat = self.lens.spread * np.array(found, np.float32)[:, :MOST_LANDMARKS]
        return np.pad(flat, ((0, 0), (0, 0), (0, 1)), constant_values=-self.lens.distance)

    def _draw(self, snapshot: np.ndarray, eye: Eye, rays: np.ndarray, light: np.ndarray, out: np.ndarray) -> None:
        directions, size = rays @ (eye.axes * (eye.spread, eye.spread, 1)).T, np.array(snapshot.shape[:2])
        reach = (-self.lens.distance - eye.position[2]) / directions[:, 2:]
        places = (eye.position[:2] + reach * directions[:, :2]) / self.lens.spread
        cells = np.floor(places[:, ::-1] * (-size[0], size[0]) / 2 + size / 2).astype(int)
        inside = np.flatnonzero(((cells >= 0) & (cells < size)).all(axis=1))
        out[0, inside], out[1] = self._classify(snapshot[*cells[inside].T]), FULL_LIGHT
