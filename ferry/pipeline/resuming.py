"""What becomes of the work that a stopped stage left behind."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

from ferry.base.console import say
from ferry.base.files import hash_value, read_json, write_json
from ferry.data.store import write_dataset
from ferry.data.transitions import concatenate
from ferry.domains.rollout import record
from ferry.domains.tape import StrayedError
from ferry.models.checkpoints import kept_in
from ferry.models.compute import repeatable
from ferry.pipeline.run import Run

ORIGIN = "origin.json"


def carry_out(run: Run, stage: str, inputs: dict[str, Any], produce: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return what `produce` does, going on from any work that was begun for the same `inputs`."""
    folder, key = run.folder.unfinished(stage), hash_value(inputs)
    if _origin(run, stage).get("inputs") == key:
        say(f"{stage}: going on from where it was stopped.")
    else:
        abandon(run, stage)
        write_json(folder / ORIGIN, {"inputs": key, "hardware": bool(run.target.machine)})
    attempt = kept_in(folder)(repeatable(run.seed, stage)(produce))
    try:
        return attempt()
    except StrayedError:
        say(f"{stage}: this machine does not repeat what the last one did, so it starts again, with the steps it has.")
        run.folder.tape(stage).set_aside()
        return attempt()


def abandon(run: Run, stage: str) -> None:
    """Drop work that was begun for other inputs. Only its user can tell whether a machine's steps still hold."""
    takes = run.folder.tape(stage).takes if _origin(run, stage).get("hardware") else []
    if episodes := [record(take.steps) for take in takes if take.steps]:
        paths = (run.folder.path / f"data/unfinished-{number}.h5" for number in count(1))
        path, data = next(each for each in paths if not each.exists()), concatenate(episodes)
        write_dataset(path, replace(data, origin=f"target {run.target.settings.env}, an unfinished {stage}"))
        say(f"A {stage} with other settings was stopped. To use its {len(data):,} steps, add {path} to target.logs.")
    run.folder.forget_unfinished(stage)


def _origin(run: Run, stage: str) -> dict[str, Any]:
    return read_json(path) if (path := run.folder.unfinished(stage) / ORIGIN).exists() else {}
