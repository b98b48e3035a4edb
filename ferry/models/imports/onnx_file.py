"""An ONNX file as a function from an observation to an action."""

from pathlib import Path
from typing import Any

import numpy as np

from ferry.base.errors import FerryError, explained
from ferry.data.spaces import Part, Picture, Spaces

ONNX_EXTRA = "The onnx extra brings what this needs: pip install 'policy-ferry[onnx]'."
ACTION, HISTORY, NEXT_HISTORY = "action", "history", "next_history"
TYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    **{f"tensor({name})": name for name in ("float16", "int32", "int64")},
}


class OnnxPolicy:
    """It has one input for the whole observation, or one named for each part, and may keep a history as ours do."""

    def __init__(self, path: Path, spaces: Spaces) -> None:
        with explained("Running an ONNX file needs onnxruntime", ONNX_EXTRA):
            import onnxruntime
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        with explained(f"Cannot read {path} as an ONNX file", "Export or copy it again."):
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._spaces, self._inputs = spaces, {each.name: each for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        self._history = self._inputs.pop(HISTORY, None) if NEXT_HISTORY in outputs else None
        action = next((name for name in outputs if name.lower().startswith(ACTION)), outputs[0])
        self._outputs = [action, NEXT_HISTORY][: 1 + bool(self._history)]
        parts: list[Part | Picture] = [*spaces.observation_parts, *filter(None, [spaces.picture])]
        self._parts = {part.name: part for part in parts}
        if len(self._inputs) > 1 and not set(self._inputs) <= set(self._parts):
            raise FerryError(
                f"{path} has the inputs {list(self._inputs)}, and the observation the parts {list(self._parts)}. "
                'Export it with those, or give source.policy a "module:function" that feeds it.'
            )
        self.reset()

    def reset(self) -> None:
        self._memory = {HISTORY: np.zeros((1, self._history.shape[1]), np.float32)} if self._history else {}

    def __call__(self, observation: Any) -> np.ndarray:
        feed = dict(self._memory)
        for name, entry in self._inputs.items():
            values = self._parts[name].take(observation) if name in self._parts else self._spaces.flatten(observation)
            feed[name] = values.reshape(_shape(entry.shape)).astype(TYPES.get(entry.type, values.dtype), copy=False)
        action, *memory = self._session.run(self._outputs, feed)
        self._memory = dict(zip(self._memory, memory, strict=True))
        return action[0] if len(action) == 1 and action.ndim > len(self._spaces.action_shape) else action


def _shape(declared: list[int | str | None]) -> list[int]:
    """The last open axis takes the readings, and any other is 1. A file that declares no shape gets a batch of one."""
    shape = [side if isinstance(side, int) else 1 for side in declared]
    if open_axes := [axis for axis, side in enumerate(declared) if not isinstance(side, int)]:
        shape[open_axes[-1]] = -1
    return shape or [1, -1]
