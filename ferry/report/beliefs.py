"""What a policy with a camera saw and believed during evaluation, against the truth."""

from collections.abc import Sequence

import numpy as np
import torch

from ferry.data.frames import Frame
from ferry.data.history import History, Moment
from ferry.domains.domain import Domain
from ferry.domains.rollout import Step
from ferry.models.policy import Policy


class Witness:
    """Acts for `policy`, and keeps for each episode the frames (if `filming`), translated states and true ones."""

    def __init__(self, policy: Policy, state_names: Sequence[str], episodes: int, filming: bool) -> None:
        assert policy.chain.state_translator
        self._policy, self._reader, self._names = policy, policy.chain.state_translator, state_names
        self._history, self._filming = History(policy.chain.history), filming
        self.frames: list[list[Frame]] = [[] for _ in range(episodes)]
        self.beliefs: list[list[np.ndarray]] = [[] for _ in range(episodes)]
        self._truths: list[list[list[float]]] = [[] for _ in range(episodes)]

    @torch.inference_mode()
    def act(self, domain: Domain, moment: Moment) -> np.ndarray:
        windows = self._history.advance(self._policy.see(moment))
        states = self._reader.translate(torch.as_tensor(windows, device=self._policy.device)).cpu().numpy()
        truths = (domain.instances[index].truth() for index in moment.copies)
        self._latest = (
            states[:, : len(self._names)],
            [[each.get(name, np.nan) for name in self._names] for each in truths],
        )
        return self._policy.act(windows)

    def keep(self, step: Step) -> None:
        assert step.transitions.frames is not None
        for episode, frame, belief, truth in zip(step.episodes, step.transitions.frames, *self._latest, strict=True):
            self.beliefs[episode].append(belief)
            self._truths[episode].append(truth)
            if self._filming:
                frame.spool()
                self.frames[episode].append(frame)

    def state_errors(self) -> dict[str, float]:
        """Return the root mean square error of each state whose truth is known, in the source's deviations."""
        errors = np.concatenate(self.beliefs) - np.concatenate(self._truths)
        shares = (
            np.sqrt(np.mean(errors**2, axis=0)) / self._reader.standardise_state.scale[: len(self._names)].cpu().numpy()
        )
        return {name: float(share) for name, share in zip(self._names, shares, strict=True) if np.isfinite(share)}
