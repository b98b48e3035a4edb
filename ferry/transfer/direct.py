"""Direct transfer: the source policy in the target, through the correspondence alone."""

import numpy as np
import torch

from ferry.data.spaces import Spaces
from ferry.models.links import ActionTranslator, Chain, StateTranslator
from ferry.models.networks import linear_layer
from ferry.models.policy import Policy
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.state_map import linear_translator

TRANSLATOR_WIDTH = 128


def passed_on(weight: np.ndarray, origin: Spaces, destination: Spaces, state_size: int) -> ActionTranslator:
    """Return the translator that applies `weight`, (destination, origin), in the environments' own units."""
    translator = ActionTranslator(state_size, origin.action_size, destination.action_size, TRANSLATOR_WIDTH)
    corners = np.vstack([np.zeros(origin.action_size), np.eye(origin.action_size)])
    images = torch.tensor(destination.normalise(origin.denormalise(corners) @ weight.T))
    # A motor that stands for nothing gets the middle of its range.
    images *= torch.tensor(weight.any(axis=1))
    translator.linear = linear_layer((images[1:] - images[0]).T, images[0])
    return translator


def corresponding_actions(found: Correspondence) -> tuple[ActionTranslator, ActionTranslator]:
    """Return H, which gives each copy of a motor the same command, and P, which averages them."""
    source, target, weight = found.source.spaces, found.target.spaces, found.action_map()
    size = source.observation_size
    return passed_on(np.sign(weight.T), source, target, size), passed_on(weight, target, source, size)


def translated_policy(source: Policy, reader: StateTranslator, to_target: ActionTranslator, target: Spaces) -> Policy:
    chain = Chain([reader, *source.chain.links, to_target]).to(source.device)
    return Policy(chain, target, {"discount": source.notes["discount"]})


def direct_policy(source: Policy, found: Correspondence) -> Policy | None:
    """Return None if the target lacks some reading, or no motors correspond."""
    if not found.is_usable:
        return None
    target = found.target.spaces
    return translated_policy(
        source, linear_translator(found.reading_map(), target), corresponding_actions(found)[0], target
    )
