"""The base of every table in a task file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ferry.base.errors import FerryError, describe_unknown

LARGEST_FILE_BYTES = 1_000_000

as_list = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
"""For a key that takes one value or several."""
any_case = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)


def _with_dotted_keys(table: Any) -> Any:
    """TOML reads an unquoted `hip.position = ...` as a table within a table."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = _with_dotted_keys(value)
        flat |= {f"{key}.{rest}": name for rest, name in inner.items()} if isinstance(inner, dict) else {key: value}
    return flat


def _as_table_or_list(given: Any) -> Any:
    return _with_dotted_keys(given) if isinstance(given, Mapping | list | tuple) else [given]


dotted = BeforeValidator(lambda given: _with_dotted_keys(given) if isinstance(given, Mapping) else {"*": given})
"""For a table by pattern, or one value for all."""
Pairs = Annotated[dict[str, str], BeforeValidator(_with_dotted_keys), Field(default_factory=dict)]
type ByColumn[Value] = Annotated[list[Value] | dict[str, Value], BeforeValidator(_as_table_or_list)]
"""One number for all columns, one for each, or a table by pattern."""


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise FerryError(f"{path} is over {LARGEST_FILE_BYTES:,} bytes, too large for a task file. Check the path.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise FerryError(f"{path} is not valid TOML in UTF-8: {error}. Mend it and run again.") from None


def names_function(name: str) -> bool:
    """Whether it is "module:function". Gymnasium's own "module:Name-v0" is not."""
    return re.fullmatch(r"[\w.]+:[\w.]+", name) is not None


class Settings(BaseModel):
    """Validated, immutable settings. Keys may be typed in any letter case."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known: dict[str, Any] = {}
        for key, value in given.items():
            name = key.lower().replace("-", "_")
            if name not in cls.model_fields:
                raise ValueError(describe_unknown("key", key, cls.model_fields))
            if name in known:
                raise ValueError(f"{name!r} is given twice. Keep one.")
            known[name] = value
        return known

    @classmethod
    def parse(cls, given: Mapping[str, Any], origin: str) -> Self:
        """Validate `given`, or raise an error that names `origin` and each bad key."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = "\n".join(f"  {_describe(problem)}" for problem in error.errors())
            raise FerryError(f"{origin} is not valid:\n{problems}") from None

    def with_options(self, **options: Any) -> Self:
        """Return a copy in which each option that is not None replaces its setting."""
        given = {name: value for name, value in options.items() if value is not None}
        return self.parse(self.model_dump(exclude_unset=True) | given, "An option")


def _describe(problem: Mapping[str, Any]) -> str:
    place = ".".join(map(str, problem["loc"])) or "top level"
    if problem["type"] == "value_error":
        return f"{place}: {problem['ctx']['error']}"
    if problem["type"] == "missing":
        return f"{place}: This is required. Add it."
    return f"{place}: {problem['msg']}; got {problem['input']!r}."
