import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CPU, random_data, recipe

from ferry.data.replay import Rows
from ferry.models.critic import Critic
from ferry.models.dynamics import Dynamics
from ferry.models.links import ActionTranslator
from ferry.models.networks import Standardiser


@given(st.lists(st.integers(1, 20), min_size=2, max_size=5))
def test_statistics_do_not_depend_on_how_the_rows_arrive(sizes):
    rows = 5 + 3 * torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(0))
    standardiser = Standardiser(3)
    for piece in rows.split(sizes):
        standardiser.observe(piece)
    torch.testing.assert_close(standardiser.mean, rows.mean(dim=0))
    torch.testing.assert_close(standardiser.scale, rows.std(dim=0, correction=0))


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_a_constant_column_neither_divides_by_zero_nor_explodes_later(jitter):
    standardiser = Standardiser.of(7 + jitter * torch.randn(100, 1))
    assert standardiser(torch.tensor([[7.0]])).abs() < 1
    assert 0 < standardiser(torch.tensor([[9.0]])) <= Standardiser.LIMIT


def test_an_adapted_model_maps_the_actions_first_and_ignores_extra_columns():
    rows, action_map = Rows.of(random_data(recipe("toys:Point")), CPU), torch.nn.Linear(3, 2)
    states, actions = torch.cat([rows.observations, torch.randn(20, 1)], dim=1), torch.randn(20, 3)
    wider, critic, dynamics = Rows(states, actions, 2 * states, *rows[3:]), Critic(2, 2, 8), Dynamics(rows)
    given = rows.observations, action_map(actions)
    torch.testing.assert_close(critic.adapted(states, action_map)(states, actions), critic(*given))
    torch.testing.assert_close(dynamics.adapted(wider, action_map)(states, actions)[:, :2], dynamics(*given))


def test_a_saturated_translator_stays_in_bounds_and_reports_its_overshoot():
    translator = ActionTranslator(2, 2, 2, 8)
    actions, strain = translator(torch.zeros(1, 2), torch.tensor([[3.0, 0.25]]))
    assert actions.tolist() == [[1, 0.25]]
    assert strain.tolist() == [[2, 0]]
