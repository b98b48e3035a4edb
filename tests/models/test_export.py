import json

import numpy as np
import onnxruntime
import pytest
import torch
from support import plain_spaces, python

import ferry
from ferry.data.spaces import Part, Picture, choice_fields
from ferry.models import export
from ferry.models.encoder import Encoder
from ferry.models.links import ActionTranslator, Actor, Chain, Unmixer
from ferry.models.policy import Policy


def remembering(spaces, encoder=None):
    readings = spaces.observation_size + (encoder.state_size if encoder else 0)
    chain = Chain([Unmixer(readings, 2, 2, 3, 8), Actor(3, 2, 8), ActionTranslator(3, 2, 2, 8)])
    for parameter in chain.parameters():
        parameter.data = 0.4 * torch.randn_like(parameter)
    return Policy(chain, spaces, {"verdict": "partial"}, encoder)


def test_the_file_runs_alone_with_its_history_and_says_what_it_is(tmp_path):
    spaces = plain_spaces(4, (0, -3), (1, 5)).model_copy(update={"observation_units": {"reading1": "rad"}})
    policy, readings = remembering(spaces), np.random.default_rng(0).normal(size=(6, 4))
    path = ferry.export(policy, tmp_path / "policy.onnx")
    code = f"""
import json, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession({str(path)!r})
history = numpy.float32([json.loads(session.get_modelmeta().custom_metadata_map["state"])["history"]["reset"]])
for readings in {readings.tolist()}:
    action, history = session.run(None, {{"observation": numpy.float32([readings]), "history": history}})
    print(*action[0])
assert not {{"torch", "ferry"}} & set(sys.modules)
"""
    np.testing.assert_allclose(np.loadtxt(python(code).splitlines()), [policy(each) for each in readings], atol=1e-5)
    facts = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert (facts["verdict"], facts["control_period"], facts["action_names"]) == (
        "partial",
        "0.05",
        '["motor0", "motor1"]',
    )
    assert json.loads(facts["observation_units"]) == [None, "rad", None, None]
    assert b".py" not in path.read_bytes()


def test_a_large_frame_readings_and_a_discrete_action_go_through(tmp_path):
    picture = Picture(keys=("eye",), shape=(3, 170, 200), dtype="uint8", low=0, high=255, renderer="")
    parts = (Part(keys=("arm", "x"), size=1), Part(keys=("y",), size=1))
    spaces = plain_spaces().model_copy(update={"picture": picture, "observation_parts": parts} | choice_fields(3, 2))
    session = onnxruntime.InferenceSession(
        ferry.export(remembering(spaces, Encoder(picture, "small", 2, 3)), tmp_path / "a.onnx")
    )
    assert [each.name for each in session.get_inputs()] == ["arm.x", "y", "eye", "history"]
    assert session.get_outputs()[0].type == "tensor(int64)"


def test_a_mismatch_or_a_failed_verdict_writes_nothing(tmp_path, monkeypatch):
    policy = Policy(Chain([Actor(2, 2, 4)]), plain_spaces(), {"verdict": "failed", "reason": "It fell."})
    with pytest.raises(ferry.FerryError, match=r"It fell\..*--force"):
        ferry.export(policy, tmp_path / "a.onnx")
    forward = export.Graph.forward
    monkeypatch.setattr(export.Graph, "forward", lambda graph, *inputs: (forward(graph, *inputs)[0] + 0.01,))
    with pytest.raises(ferry.FerryError, match=r"differ from the policy's by 0\.01"):
        ferry.export(policy, tmp_path / "a.onnx", force=True)
    assert not list(tmp_path.iterdir())
