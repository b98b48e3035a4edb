"""Advantage actor-critic (Mnih et al., 2016): one gradient step for each short rollout."""

from ferry.learners.on_policy import OnPolicy, Sample


class A2c(OnPolicy):
    defaults = OnPolicy.defaults | {"rollout_steps": 16}

    def improve(self, sample: Sample) -> None:
        # At the policy that drew the actions, the objective's gradient is the policy gradient.
        self.ascend(self.objective(sample))
        self.fit_values(sample)
