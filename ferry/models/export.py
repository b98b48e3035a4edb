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

from ferry.base.errors import explained
from ferry.base.files import format_header
from ferry.models.imports.onnx_file import ACTION, HISTORY, NEXT_HISTORY, ONNX_EXTRA
from ferry.models.policy import Policy

FORMAT_VERSION = 1
OPSET = 18


class Graph(nn.Module):
    """One step of `policy`. Its history starts with a 1 once it is filled, so that zeros mark an episode's start."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.chain, self.encoder, self._spaces = policy.chain, policy.encoder, policy.spaces
        spaces = self._spaces
        self._bounds = torch.tensor(np.array([*spaces.action_range, spaces.action_low, spaces.action_high])).float()
        self._choices = torch.tensor(spaces.choices)
        self.examples = {part.name: torch.zeros(2, part.size) for part in spaces.observation_parts}
        if self.encoder:
            picture = self.encoder.picture
            self.examples[picture.name] = torch.from_numpy(np.zeros((2, *picture.shape), picture.dtype))
        if self.chain.history:
            step_size = self.chain.links[0].sizes["observation_size"] + spaces.action_size
            self.examples[HISTORY] = torch.zeros(2, 1 + self.chain.history * step_size)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        spaces, steps = self._spaces, self.chain.history
        readings = list(inputs[: len(spaces.observation_parts)])
        if self.encoder:
            readings.append(self.encoder(self.encoder.prepare(inputs[len(readings)])))
        window = latest = torch.cat(readings, dim=1)
        if steps:
            opening = functional.pad(latest, (spaces.action_size, 0)).repeat(1, steps)
            window = torch.cat([latest, torch.where(inputs[-1][:, :1] > 0, inputs[-1][:, 1:], opening)], dim=1)
        taken, _ = self.chain(window)
        if spaces.choices:
            action, taken = (
                self._choices[taken.argmax(dim=1)],
                2 * torch.eye(spaces.action_size)[taken.argmax(dim=1)] - 1,
            )
        else:
            centre, reach, low, high = self._bounds.unbind()
            action = (centre + reach * taken).clamp(low, high).reshape(-1, *spaces.action_shape)
        if not steps:
            return (action,)
        return action, torch.cat([torch.ones_like(latest[:, :1]), taken, window], dim=1)[:, : inputs[-1].shape[1]]


def write_onnx(path: Path, policy: Policy) -> None:
    with explained("Exporting needs onnx and onnxscript", ONNX_EXTRA):
        import onnx
        import onnxscript  # noqa: F401 (PyTorch's exporter runs on it)
    graph, batch = Graph(policy).eval(), torch.export.Dim("batch")
    outputs = [ACTION, NEXT_HISTORY][: 1 + bool(policy.chain.history)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            tuple(graph.examples.values()),
            input_names=list(graph.examples),
            output_names=outputs,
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
        model, {key: each if isinstance(each, str) else json.dumps(each) for key, each in _facts(policy, graph).items()}
    )
    onnx.checker.check_model(model)
    path.write_bytes(model.SerializeToString())


def _facts(policy: Policy, graph: Graph) -> dict[str, Any]:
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
        "state": {} if history is None else {HISTORY: {"output": NEXT_HISTORY, "reset": history[0].tolist()}},
        **{key: policy.notes.get(key) for key in ("verdict", "reason", "predicted_return")},
    }
