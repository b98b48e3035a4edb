"""ferry's method from start to end: read the target, match effects, refine for value, choose, predict."""

from ferry.transfer.direct import direct_policy
from ferry.transfer.outcome import Outcome, conclude
from ferry.transfer.problem import Problem
from ferry.transfer.reading import find_reading
from ferry.transfer.rounds import Rounds, round_count
from ferry.transfer.selection import choose, confirm, shortlist
from ferry.transfer.trials import Candidate, Trials

DIRECT_SHARE = 0.05
CHOOSING_SHARE = 0.31
PREDICTING_SHARE = 0.19


def transfer(problem: Problem) -> Outcome:
    """Spend the rest of the target's budget on a policy for it."""
    view, settings, count = problem.target, problem.settings, round_count(problem.settings, problem.target.remaining)
    reading = find_reading(problem)
    trials = Trials(problem, reading.translator)
    rounds = Rounds(problem, reading, trials)
    as_it_is = direct_policy(problem.source.policy, problem.correspondence)
    direct = Candidate("direct", as_it_is) if as_it_is else None
    if not reading.responds:
        # Nothing can be learned, so the rest of the budget is left unspent.
        only = direct or rounds.mapped("mapped")
        with view.keeping(view.remaining - trials.test_cost):
            trials.predict(only)
        return conclude(problem, trials, only, direct, reading)
    if direct:
        trials.test(direct, DIRECT_SHARE * view.remaining)

    for_choosing, for_predicting = trials.whole_tests(CHOOSING_SHARE), trials.whole_tests(PREDICTING_SHARE)
    with view.keeping(for_predicting):
        with view.keeping(for_choosing):
            learned = rounds.run(direct, count)
        if "selection" in settings.without and learned:
            finalists, rival = learned[-1:], None
        else:
            finalists, rival = shortlist(learned, rounds.imagined_return), direct
        best = choose(rival, finalists, trials, view)
    best = confirm(best, rival, trials, view)
    return conclude(problem, trials, best, direct, rounds.reading)
