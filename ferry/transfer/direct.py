"""Direct transfer: the source policy, run in the target as it is."""

import numpy as np
import torch

from ferry.data.spaces import Spaces
from ferry.models.links import ActionTranslator, Chain
from ferry.models.policy import Policy

TRANSLATOR_WIDTH = 128


def unchanged_actions(origin: Spaces, destination: Spaces) -> ActionTranslator:
    """Return the translator that passes an action on unchanged in the environments' own units, within the bounds."""
    size = origin.action_size
    translator = ActionTranslator(origin.observation_size, size, size, TRANSLATOR_WIDTH)
    low, high = (torch.tensor(destination.normalise(np.array(end))) for end in (origin.action_low, origin.action_high))
    translator.set_linear(torch.diag(high - low) / 2, (high + low) / 2)
    return translator


def translated_policy(source: Policy, to_target: ActionTranslator, target: Spaces) -> Policy:
    return Policy(
        Chain([*source.chain.links, to_target.to(source.device)]), target, {"discount": source.notes["discount"]}
    )


def direct_policy(source: Policy, target: Spaces) -> Policy:
    return translated_policy(source, unchanged_actions(source.spaces, target), target)
