"""`ferry data`: looking at, converting and mixing datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ferry.base.console import say
from ferry.base.randomness import stream
from ferry.data.logs.formats import inspect_log, read_log, write_log
from ferry.data.logs.inspection import describe
from ferry.data.logs.layout import Layout, resolved
from ferry.data.logs.mixing import mix
from ferry.data.spaces import Spaces
from ferry.data.transitions import Transitions


def layout_of(path: str | Path, **declared: Any) -> Layout:
    given = {key: value for key, value in declared.items() if value is not None and value != ()}
    return resolved(Layout.parse(given | {"path": str(path)}, "An option"), Path())


def info(layout: Layout) -> str:
    return describe(inspect_log(layout))


def convert(layout: Layout, out: Path, kind: str | None, like: Path | None) -> None:
    write(out, _read(layout, read_log(layout_of(like)).data.spaces if like else None), kind)


def blend(
    paths: Sequence[Path], shares: Sequence[float], out: Path, kind: str | None, size: int | None, seed: int
) -> None:
    """Later datasets are put into the first one's columns, units and control period."""
    datasets: list[Transitions] = []
    for path in paths:
        datasets.append(_read(layout_of(path), datasets[0].spaces if datasets else None))
    mixed, counts = mix(datasets, shares or [1.0] * len(datasets), size, stream(seed, "mix"))
    for path, count in zip(paths, counts, strict=True):
        say(f"{path}: {count:,} transitions, {count / len(mixed):.1%} of the blend")
    write(out, mixed, kind)


def write(out: Path, data: Transitions, kind: str | None) -> None:
    kind = write_log(out, data, kind)
    say(f"Wrote {len(data):,} transitions in {np.sum(data.ended):,} episodes to {out}, in the format {kind}.")


def _read(layout: Layout, wanted: Spaces | None) -> Transitions:
    log = read_log(layout, wanted)
    for note in log.notes:
        say(f"{layout.path}: {note}")
    return log.data
