"""Generative adversarial imitation (Ho and Ermon, 2016), learned off-policy (Kostrikov et al., 2019).

The reward is how well a step passes for a demonstrated one. The environment's is never learned from.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ferry.data.replay import Replay, minibatches
from ferry.learners.actor_critic import ActorCritic
from ferry.learners.bc import copying_loss, imitate
from ferry.learners.experience import Experience
from ferry.learners.learner import Lesson
from ferry.learners.off_policy import RANDOM_STEPS, WARM_UP_UPDATES
from ferry.learners.td3 import Td3
from ferry.models.descent import Descent
from ferry.models.graphs import Graphs
from ferry.models.networks import Mlp

CLONING_STEPS = 8000
CLONING_WEIGHT = 30.0
"""Against the value, at a `caution` of 1."""
DEMONSTRATED_SHARE = 0.25
"""Of each batch."""
UPDATES_PER_JUDGING = 8
SLOPE_PENALTY = 1.0


def imitation_reward(logits: Tensor, ending_is_the_aim: bool) -> Tensor:
    """A reward above 0 makes long episodes pay, and one below 0 short ones."""
    return functional.logsigmoid(logits) if ending_is_the_aim else functional.softplus(logits)


class Gail(Td3):
    takes = (*(key for key in Td3.takes if "hindsight" not in key and key not in ("noise", "return_steps")), "caution")
    defaults = Td3.defaults | {"noise_scale": 0.2}
    default_steps = 50_000
    reads_logs = needs_logs = converges = True
    needs_rewards = False
    saved = (*Td3.saved, "_judge", "_descent")
    update: ActorCritic

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        assert lesson.logged
        self._shown, spaces, width = lesson.logged, lesson.spaces, self.settings.width
        self._judge = Mlp([spaces.observation_size + spaces.action_size, width, width, 1]).to(lesson.device)
        self._descent, self._graphs = Descent(self._judge.parameters(), self.settings.learning_rate), Graphs()
        self._ending_is_the_aim = bool(2 * self._shown.terminated.sum() > self._shown.ended.sum())
        self._demonstrations = Replay.holding(self._shown)
        # The readings keep the demonstrations' scale, on which the copy is made.
        self._rescales = False
        # Its critic knows only the judge's reward.
        self.critic = None

    def values(self, observations: Tensor) -> None:
        return None

    def _open(self, experience: Experience) -> None:
        if not self.lesson.start:
            self.actor.standardise.observe(self._shown.observations)
            imitate(self.actor, self._shown.observations, self._shown.actions, min(CLONING_STEPS, self.total // 2))
        self._gather(experience, self.explore, min(RANDOM_STEPS, self.total // 5))
        self._train(min(WARM_UP_UPDATES, self.total // 5), move_actor=False)

    def _train(self, updates: int, move_actor: bool) -> None:
        size, discount = self.settings.batch_size, self.settings.discount
        shown = round(DEMONSTRATED_SHARE * updates * size)
        samples = (
            self._demonstrations.sample(shown, discount, 1),
            self.replay.sample(updates * size - shown, discount, 1),
        )
        inputs = [torch.cat([self.actor.standardise(each.observations), each.actions], dim=1) for each in samples]
        for _ in range(-(-updates // UPDATES_PER_JUDGING)):
            self._graphs.run(self._learn_to_judge, [each[torch.randint(len(each), (size,))] for each in inputs])
        with torch.no_grad():
            rewards = [imitation_reward(self._judge(each)[:, 0], self._ending_is_the_aim) for each in inputs]
        judged = [sample._replace(returns=paid) for sample, paid in zip(samples, rewards, strict=True)]
        self.update.train(minibatches(judged, updates), move_actor, self._stay_a_copy)

    def _learn_to_judge(self, shown: Tensor, own: Tensor) -> Tensor:
        between = shown.lerp(own, torch.rand_like(shown[:, :1])).requires_grad_()
        on_shown, on_own, on_between = self._judge(torch.stack([shown, own, between]))
        # A judge that may be as steep as it likes pays nothing outside the demonstrations, and shows no way back.
        (slopes,) = torch.autograd.grad(on_between.sum(), between, create_graph=True)
        mistakes = (functional.softplus(-on_shown) + functional.softplus(on_own)).mean()
        return self._descent.step(mistakes + SLOPE_PENALTY * slopes.square().sum(dim=1).mean())

    def _stay_a_copy(self, observations: Tensor, actions: Tensor) -> Tensor:
        shown = self._shown.draw(len(observations))
        return CLONING_WEIGHT * self.settings.caution * copying_loss(self.actor, shown.observations, shown.actions)
