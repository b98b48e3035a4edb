"""The dynamics cycle: translating and then stepping in the source must agree with stepping in the target first."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ferry.data.replay import Rows
from ferry.models.fitting import fit
from ferry.transfer.effort import Effort
from ferry.transfer.source_models import SourceModels

LEAST_ERROR = 0.3
"""In units of F's typical error in the source. Below it, nothing more is gained."""
LEAST_SPREAD = 1e-3
SPREAD_LIMIT = 2
"""In source deviations. Without it, G could fake a wide spread with a few wild states."""
BATCH_SIZE = 128
FEWEST_STEPS = 80
"""However low the effort, since misfits that have not settled cannot be compared."""
MEASURED_ROWS = 2000

Translate = Callable[[Tensor], Tensor]


def translated_rows(translate: Translate, rows: Rows) -> Rows:
    before, after = translate(torch.stack([rows.observations, rows.next_observations]))
    return rows._replace(observations=before, next_observations=after)


@dataclass(frozen=True)
class Cycle:
    models: SourceModels
    effort: Effort

    def loss(self, rows: Rows, spread: Tensor | None = None) -> Tensor:
        """Return the scalar mean log of F's error on translated `rows`. The log shrugs off steps that F never saw.

        Errors are scaled as if the states had a fixed `spread` (by default, the one they have now), so that G gains
        nothing by shrinking or flattening them.
        """
        dynamics = self.models.dynamics
        rows = rows.narrowed(dynamics.state_size)
        actual = self._spread(torch.cat([rows.observations, rows.next_observations]))
        wanted = actual.detach() if spread is None else spread
        rescale = torch.linalg.solve_triangular(actual, wanted, upper=False, left=False)
        errors = dynamics.next_states(rows.observations, rows.actions) - rows.next_observations
        return ((errors @ (rescale.T @ self.models.whitening)).square().mean(dim=1) + LEAST_ERROR**2).log().mean() / 2

    def fit(
        self,
        translate: Translate,
        trained: Iterable[nn.Parameter],
        to_source: nn.Linear,
        rows: Rows,
        steps: int,
        rate: float,
    ) -> None:
        """Train some parameters of G, or of P's linear part `to_source`, on target `rows`."""

        def loss(batch: Rows) -> Tensor:
            return self.loss(translated_rows(translate, batch)._replace(actions=to_source(batch.actions)))

        fit(trained, loss, rows, max(self.effort.of(steps), FEWEST_STEPS), rate, self.effort.advance, BATCH_SIZE)

    @torch.no_grad()
    def misfit(self, translate: Translate, to_source: nn.Linear, probe: Rows) -> float:
        """Return the log of how many times worse F explains the target's random steps than the source's own."""
        probe, reference = probe.take(slice(MEASURED_ROWS)), self.models.reference.take(slice(MEASURED_ROWS))
        rows = translated_rows(translate, probe)._replace(actions=to_source(probe.actions))
        spread = self._spread(reference.observations)
        return float(self.loss(rows, spread) - self.loss(reference, spread))

    def _spread(self, states: Tensor) -> Tensor:
        """Return a lower triangular root of the covariance of (rows, state_size)."""
        scale = self.models.dynamics.standardise.scale
        limit = SPREAD_LIMIT * scale
        limited = limit * ((states - states.detach().median(dim=0).values) / limit).tanh()
        # `cov` and `cholesky` wait for a GPU, which a CUDA graph cannot.
        centred = limited.T - (limited.T.sum(dim=1) / len(states))[:, None]
        return torch.linalg.cholesky_ex(centred @ centred.T / len(states) + (LEAST_SPREAD * scale**2).diag()).L
