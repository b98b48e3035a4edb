"""The learners, by the name that a task file uses."""

from ferry.base.errors import FerryError, require_choice
from ferry.data.spaces import Spaces
from ferry.learners.a2c import A2c
from ferry.learners.ars import Ars
from ferry.learners.awac import Awac
from ferry.learners.bc import Bc
from ferry.learners.bcq import Bcq
from ferry.learners.cql import Cql
from ferry.learners.ddpg import Ddpg
from ferry.learners.dqn import Dqn
from ferry.learners.fqi import Fqi
from ferry.learners.gail import Gail
from ferry.learners.learner import Learner, Logs
from ferry.learners.lspi import Lspi
from ferry.learners.mopo import Mopo
from ferry.learners.mpc import Mpc
from ferry.learners.offline_sac import OfflineSac
from ferry.learners.ppo import Ppo
from ferry.learners.q_learning import QLearning
from ferry.learners.sac import Sac
from ferry.learners.settings import LearnerSettings
from ferry.learners.td3 import Td3
from ferry.learners.td3_bc import Td3Bc
from ferry.learners.trpo import Trpo

LEARNERS: dict[str, type[Learner]] = {
    "td3": Td3,
    "sac": Sac,
    "ddpg": Ddpg,
    "dqn": Dqn,
    "ppo": Ppo,
    "trpo": Trpo,
    "a2c": A2c,
    "ars": Ars,
    "q-learning": QLearning,
    "fqi": Fqi,
    "lspi": Lspi,
    "td3-bc": Td3Bc,
    "cql": Cql,
    "bcq": Bcq,
    "awac": Awac,
    "offline-sac": OfflineSac,
    "mopo": Mopo,
    "bc": Bc,
    "gail": Gail,
    "mpc": Mpc,
}
"""The first that fits a task's spaces is its default."""


def find_learner(name: str | None, spaces: Spaces, logs: Logs = "none") -> str:
    """Return `name`, or the default, as the table has it. One that does not fit `spaces` is refused."""
    fitting = [each for each, learner in LEARNERS.items() if not learner.misfit(spaces)]
    served = [each for each in fitting if LEARNERS[each].lack(logs) is None]
    name = require_choice("learner", name.replace("_", "-") if name else served[0], LEARNERS)
    if name not in fitting:
        raise FerryError(
            f"The learner {name} needs {LEARNERS[name].misfit(spaces)}, which the source lacks. "
            f"These fit it: {', '.join(served)}."
        )
    if name not in served:
        raise FerryError(f"The learner {name} {LEARNERS[name].lack(logs)}, or choose from: {', '.join(served)}.")
    return name


def settings_for(name: str, given: LearnerSettings) -> LearnerSettings:
    """Return the keys that were `given` over the learner's defaults. One that it would ignore is refused."""
    learner, chosen = LEARNERS[name], given.model_dump(exclude_unset=True)
    if unused := sorted(chosen.keys() - set(learner.takes)):
        raise FerryError(
            f"The learner {name} has no setting {', '.join(unused)}. Remove that from [source.settings], "
            f"or choose from: {', '.join(sorted(learner.takes))}."
        )
    return LearnerSettings.parse(learner.defaults | chosen, "[source.settings]")
