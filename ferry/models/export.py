"""A whole policy as one ONNX graph: preprocessing, G, the actor, H and the bounds."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.base.errors import FerryError, explained
from ferry.base.files import format_header
from ferry.data.limits import held, is_outside
from ferry.data.noise import Noise
from ferry.models.imports.onnx_file import ACTION, HISTORY, NEXT_HISTORY, ONNX_EXTRA
from ferry.models.policy import Policy

FORMAT_VERSION = 1
OPSET = 18
STOPPED = "stopped"
RUNNING = 1.0
"""The phase after an episode's first step. One more means stopped."""


class Graph(nn.Module):
    """One step of `policy`, with any `noise` added.

    Its history holds a phase, the earlier steps that G reads, the last command under limits, and the noise. Zeros
    mark an episode's start.
    """

    def __init__(self, policy: Policy, noise: Noise | None) -> None:
        super().__init__()
        self.chain, self.encoder, self._spaces, self._noise = policy.chain, policy.encoder, policy.spaces, noise
        spaces, limits = self._spaces, self._spaces.limits
        self._bounds = _constant([*spaces.action_range, spaces.action_low, spaces.action_high])
        self._zero = _constant(spaces.normalise(np.zeros(spaces.action_size)))
        self._choices = torch.tensor(spaces.choices)
        self.examples = {part.name: torch.zeros(2, part.size) for part in spaces.observation_parts}
        if self.encoder:
            picture = self.encoder.picture
            self.examples[picture.name] = torch.from_numpy(np.zeros((2, *picture.shape), picture.dtype))
        if taken := sorted(self.examples.keys() & {ACTION, HISTORY, NEXT_HISTORY, STOPPED}):
            raise FerryError(
                f"The observation has the key {taken[0]!r}, which the exported file needs for itself. "
                "Rename it in the environment, or use ferry.load_policy."
            )
        seen = self.encoder.state_size if self.encoder else 0
        window = self.chain.history * (spaces.observation_size + seen + spaces.action_size)
        self._sizes = [1, window, *(spaces.action_size * bool(each) for each in (limits, noise))]
        if any(self._sizes[1:]):
            self.examples[HISTORY] = torch.zeros(2, sum(self._sizes))
        self.outputs = [ACTION, *[NEXT_HISTORY] * (HISTORY in self.examples), *[STOPPED] * bool(limits)]
        if limits:
            self._limits, self._start = _constant(limits.bounds), _constant(limits.start_action)
            self._ranges = _constant(limits.reading_ranges(spaces.observation_names + ("",) * seen))
            self._stop = _constant(spaces.stop(None)) if limits.stop_action else None

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        spaces, steps = self._spaces, self.chain.history
        readings = list(inputs[: len(spaces.observation_parts)])
        if self.encoder:
            readings.append(self.encoder(self.encoder.prepare(inputs[len(readings)])))
        window = latest = torch.cat(readings, dim=1)
        if HISTORY not in self.examples:
            return (self._for_step(self._command(self._wanted(window)[0])),)
        phase, earlier, last, noise = inputs[-1].split(self._sizes, dim=1)
        if steps:
            opening = functional.pad(latest, (spaces.action_size, 0)).repeat(1, steps)
            window = torch.cat([latest, torch.where(phase > 0, earlier, opening)], dim=1)
        wanted, is_lost = self._wanted(window)
        if self._noise:
            noise = self._noise.advance(noise, torch.rand_like(noise))
            wanted = wanted + noise
        sent, is_stopped = self._command(wanted), phase > RUNNING
        if spaces.limits:
            is_stopped = is_stopped | is_lost | is_outside(latest, self._ranges).any(dim=1, keepdim=True)
            last = torch.where(phase > 0, last, self._start)
            stop = last if self._stop is None else self._stop
            sent = last = torch.where(is_stopped, stop, held(sent, last, self._limits.unbind()))
        taken = (sent - self._bounds[0]) / self._bounds[1].clamp(min=1e-30)
        earlier = torch.where(is_stopped, 0, torch.cat([taken, window], dim=1)[:, : self._sizes[1]])
        history = torch.cat([RUNNING + is_stopped.float(), earlier, last, noise], dim=1)
        return (self._for_step(sent), history, is_stopped[:, 0])[: len(self.outputs)]

    def _wanted(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """A graph cannot raise an error, so a row with anything that is not finite gets zero, and is marked."""
        wanted, _ = self.chain(window)
        is_lost = ~torch.cat([window, wanted], dim=1).isfinite().all(dim=1, keepdim=True)
        return torch.where(is_lost, self._zero, wanted), is_lost

    def _command(self, wanted: Tensor) -> Tensor:
        if self._spaces.choices:
            return torch.eye(self._spaces.action_size)[wanted.argmax(dim=1)]
        centre, reach, low, high = self._bounds.unbind()
        return (centre + reach * wanted).clamp(low, high)

    def _for_step(self, sent: Tensor) -> Tensor:
        spaces = self._spaces
        return self._choices[sent.argmax(dim=1)] if spaces.choices else sent.reshape(-1, *spaces.action_shape)


def _constant(values: Any) -> Tensor:
    return torch.tensor(np.array(values), dtype=torch.float32)


def write_onnx(path: Path, policy: Policy, noise: Noise | None = None) -> None:
    with explained("Exporting needs onnx and onnxscript", ONNX_EXTRA):
        import onnx
        import onnxscript  # noqa: F401 (PyTorch's exporter runs on it)
    graph, batch = Graph(policy, noise).eval(), torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            tuple(graph.examples.values()),
            input_names=list(graph.examples),
            output_names=graph.outputs,
            dynamic_shapes=(({0: batch},) * len(graph.examples),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    model = program.model_proto
    # The exporter notes the file and line behind each node, which would give away the user's folders.
    for entry in (
        model.graph,
        *model.graph.node,
        *model.graph.value_info,
        *model.graph.input,
        *model.graph.output,
        *model.graph.initializer,
    ):
        entry.ClearField("metadata_props")
    onnx.helper.set_model_props(
        model,
        {
            key: each if isinstance(each, str) else json.dumps(each)
            for key, each in _facts(policy, graph, noise).items()
        },
    )
    onnx.checker.check_model(model)
    path.write_bytes(model.SerializeToString())


def _facts(policy: Policy, graph: Graph, noise: Noise | None) -> dict[str, Any]:
    spaces, history = policy.spaces, graph.examples.get(HISTORY)
    names = iter(spaces.observation_names)
    return format_header("onnx", FORMAT_VERSION) | {
        "inputs": {part.name: [next(names) for _ in range(part.size)] for part in spaces.observation_parts},
        "observation_names": spaces.observation_names,
        "observation_units": [spaces.observation_units.get(name) for name in spaces.observation_names],
        "action_names": spaces.action_names,
        "action_units": [spaces.action_units.get(name) for name in spaces.action_names],
        "action_low": spaces.action_low,
        "action_high": spaces.action_high,
        "control_period": spaces.control_period,
        "image": spaces.picture and spaces.picture.model_dump(),
        "limits": spaces.limits and json.loads(spaces.limits.model_dump_json()),
        "noise": noise and noise._asdict() | {"bound": noise.bound},
        "state": {} if history is None else {HISTORY: {"output": NEXT_HISTORY, "reset": history[0].tolist()}},
        **{key: policy.notes.get(key) for key in ("verdict", "reason", "predicted_return")},
    }
