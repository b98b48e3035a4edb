from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from ferry.transfer.selection import choose, predicted_return, shortlist
from ferry.transfer.trials import Candidate


@dataclass
class Script:
    """Stands in for the trials and their view: each test costs 100 steps and pays the candidate's next return."""

    returns: dict
    remaining: int
    test_cost: int = 100

    def test(self, candidate, steps):
        if self.remaining >= self.test_cost:
            self.remaining -= self.test_cost
            candidate.clean_returns.append(self.returns[candidate.name].pop(0))


def test_one_lucky_episode_does_not_win():
    script = Script({"lucky": [3500, 900, 900], "steady": [3000] * 6}, remaining=600)
    learned = [Candidate("lucky", None, [3400]), Candidate("steady", None, [2800])]
    assert choose(Candidate("direct", None, [], [2000]), learned, script, script).name == "steady"


def test_the_shortlist_trusts_neither_a_short_round_nor_the_model_alone():
    figures = {
        "sprinter": (3300, 1500),
        "steady": (2800, 2900),
        "fell": (900, 3500),
        "fair": (2700, 2700),
        "slow": (2000, 2000),
    }
    learned = [Candidate(name, None, [real]) for name, (real, _) in figures.items()]
    finalists = shortlist(learned, lambda candidate: figures[candidate.name][1])
    assert [candidate.name for candidate in finalists] == ["steady", "fair", "sprinter"]


@given(st.lists(st.lists(st.integers(-100, 100), min_size=9, max_size=9), min_size=1, max_size=6), st.integers(0, 800))
def test_the_winner_is_never_predicted_below_direct(returns, budget):
    script = Script({str(index): values[1:] for index, values in enumerate(returns)}, budget)
    direct = Candidate("0", None, [], returns[0][:1])
    learned = [Candidate(str(index), None, returns[index][:1]) for index in range(1, len(returns))]
    assert predicted_return(choose(direct, learned, script, script)) >= predicted_return(direct)
