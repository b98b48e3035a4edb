"""A real machine, of which there is one."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ferry.domains.loading import close


class Machine:
    """Holds the one environment that all of a command's domains share. It moves only once that is allowed."""

    def __init__(self) -> None:
        self._built: Any = None
        self.may_move = False

    def connect(self, build: Callable[[], Any]) -> Any:
        """Return what `build` gave at the first call: the environment, and anything that goes with it."""
        self._built = self._built or build()
        return self._built

    def disconnect(self) -> None:
        built, self._built, self.may_move = self._built, None, False
        if built:
            close(built[0])

    @contextmanager
    def moving(self) -> Iterator[None]:
        """A request to terminate, or a lost terminal, then acts as Ctrl-C does, so that the machine is stopped."""
        is_main = threading.current_thread() is threading.main_thread()
        endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
        handled = [each for each in endings if signal.getsignal(each) is signal.SIG_DFL]
        for each in handled:
            signal.signal(each, signal.default_int_handler)
        self.may_move = True
        try:
            yield
        finally:
            self.may_move = False
            for each in handled:
                signal.signal(each, signal.SIG_DFL)
