"""What a policy with a camera saw and believed during evaluation, against the truth."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from ferry.data.frames import Frame, handles
from ferry.data.history import History, Moment
from ferry.domains.domain import Domain
from ferry.domains.rollout import Behaviour
from ferry.models.policy import Policy


class Witness:
    """Acts for `policy`, and keeps for each episode the frames (if `filming`), translated states and true ones."""

    def __init__(self, policy: Policy, state_names: Sequence[str], filming: bool) -> None:
        assert policy.chain.state_translator
        self._policy, self._reader, self._names = policy, policy.chain.state_translator, state_names
        self._filming = filming
        self.frames: list[list[Frame]] = []
        self.beliefs: list[np.ndarray] = []
        self._truths: list[np.ndarray] = []

    def acting_in(self, domain: Domain) -> Behaviour:
        """Return the behaviour for one episode of each copy."""
        history, self._seen = History(self._policy.chain.history), [list[Any]() for _ in domain.instances]

        @torch.inference_mode()
        def behave(moment: Moment) -> np.ndarray:
            assert moment.frames is not None
            windows = history.advance(self._policy.see(moment))
            states = self._reader.translate(torch.as_tensor(windows, device=self._policy.device)).cpu().numpy()
            for copy, state, frame in zip(moment.copies, states, moment.frames, strict=True):
                truth = domain.instances[copy].truth()
                true_state = [truth.get(name, np.nan) for name in self._names]
                self._seen[copy].append(
                    (state[: len(self._names)], true_state, frame.packed() if self._filming else b"")
                )
            return self._policy.act(windows)

        return behave

    def hand_over(self) -> dict[str, np.ndarray]:
        """Return what it saw in those episodes, as arrays that can be kept."""
        beliefs, truths, frames = zip(*chain.from_iterable(self._seen), strict=True)
        return {
            "beliefs": np.array(beliefs),
            "truths": np.array(truths),
            "frames": np.frombuffer(b"".join(frames), np.uint8),
            "frame_sizes": np.array(list(map(len, frames))),
        }

    def take_in(self, group: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Keep what was handed over, and return the group's other columns."""
        picture, stops = self._policy.spaces.picture, np.cumsum(group["lengths"])[:-1]
        assert picture
        self.beliefs += np.split(group.pop("beliefs"), stops)
        self._truths += np.split(group.pop("truths"), stops)
        packed = np.split(group.pop("frames"), np.cumsum(group.pop("frame_sizes"))[:-1])
        if self._filming:
            frames = handles(Frame.unpacked(each.tobytes(), picture.shape, picture.dtype) for each in packed)
            self.frames += map(list, np.split(frames, stops))
        return group

    def state_errors(self) -> dict[str, float]:
        """Return the root mean square error of each state whose truth is known, in the source's deviations."""
        errors = np.concatenate(self.beliefs) - np.concatenate(self._truths)
        shares = (
            np.sqrt(np.mean(errors**2, axis=0)) / self._reader.standardise_state.scale[: len(self._names)].cpu().numpy()
        )
        return {name: float(share) for name, share in zip(self._names, shares, strict=True) if np.isfinite(share)}
