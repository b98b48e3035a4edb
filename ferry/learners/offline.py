"""The offline learners' loop: bursts of the off-policy update on logs. Their `steps` are gradient steps."""

from typing import ClassVar

from ferry.data.replay import Batch, Replay, Rows, minibatches
from ferry.learners.actor_critic import BURST_UPDATES
from ferry.learners.experience import Experience
from ferry.learners.learner import Lesson
from ferry.learners.off_policy import WARM_UP_UPDATES, OffPolicy


class Offline(OffPolicy):
    """It hands back its last policy, since choosing one by a simulator would not be learning from logs alone."""

    takes: ClassVar[tuple[str, ...]] = (
        "discount",
        "width",
        "batch_size",
        "learning_rate",
        "return_steps",
        "value_scale",
        "target_rate",
    )
    default_steps = 30_000
    reads_logs = needs_logs = converges = True

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        assert lesson.logged
        self.unit, self._logs = "update", Replay.holding(lesson.logged)
        self.logged: Rows = lesson.logged
        # Its critic is cautious by design, and would mislead a transfer, which then fits its own.
        self.critic = None
        if not lesson.start:
            self.actor.standardise.observe(self.logged.observations)
        if not lesson.start_critic:
            self.update.calibrate(self.logged.rewards)

    def _usual_return_steps(self) -> int:
        """Longer returns would be those of the policies that made the logs."""
        return 1

    def advance(self, experience: Experience) -> None:
        self.study()

    def study(self) -> None:
        """Take one burst of updates."""
        if self.lesson.start and not self.done:
            self._train(WARM_UP_UPDATES, move_actor=False)
        self.update.set_learning_rates(self._falling_rate(), self._falling_rate())
        self._train(count := min(BURST_UPDATES, self.total - self.done), move_actor=True)
        self.done += count

    def samples(self, count: int) -> list[Batch]:
        """Return `count` rows in all. Each batch gets a share of every sample."""
        return [self._logs.sample(count, self.settings.discount, self._return_steps)]

    def _train(self, updates: int, move_actor: bool) -> None:
        self.update.train(minibatches(self.samples(updates * self.settings.batch_size), updates), move_actor)
