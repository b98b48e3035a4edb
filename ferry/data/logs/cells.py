# ruff: noqa: RUF001 (people do type these minus signs and apostrophes)
"""A CSV or Parquet file as named columns, however it was saved."""

import csv
import re
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet
from pyarrow import csv as arrow_csv

from ferry.base.errors import FerryError
from ferry.base.sizes import require_plausible
from ferry.data.logs.arrays import MOST_NUMBERS, MOST_ROWS
from ferry.data.logs.units import is_unit
from ferry.data.spaces import MOST_COLUMNS

SEPARATORS = ",;\t| "
OPENING_LINES = 200
LONGEST_LINE = 1_000_000
BYTES_PER_VALUE = 8
WORDS = {
    "true": "1",
    "false": "0",
    "yes": "1",
    "no": "0",
    "": "nan",
    "na": "nan",
    "n/a": "nan",
    "#n/a": "nan",
    "null": "nan",
    "none": "nan",
    "-": "nan",
}
NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,'’ \xa0\u202f]*(e[-+]?\d+)?[-)]?", re.IGNORECASE)
WITH_UNIT = re.compile(r"[-+−]?[\d.,]*\d ?[a-zA-Z%°/]{1,5}")
"""A column of such cells is refused, and not passed over as text."""


class Cells:
    """`lines` gives each row's number as an editor shows it, and `decimal` is the mark in numbers that are text."""

    def __init__(
        self, names: list[str], columns: list[pa.Array], lines: np.ndarray, decimal: str | None, is_sure: bool = True
    ) -> None:
        self.names, self._columns, self.lines = names, columns, lines
        self._decimal, self._is_sure = decimal, is_sure

    def place(self, row: int) -> str:
        return f"row {self.lines[row]}"

    def reorder(self, order: np.ndarray) -> None:
        self._columns, self.lines = [column.take(order) for column in self._columns], self.lines[order]

    def texts(self, column: int) -> pa.Array:
        return compute.utf8_trim_whitespace(self._columns[column].cast(pa.string()).fill_null(""))

    def is_text(self, column: int) -> bool:
        """Whether most of what it holds is no number. An empty column counts as text."""
        if not pa.types.is_string(kind := self._columns[column].type):
            return not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))
        texts = self.texts(column)
        filled = texts.filter(compute.not_equal(texts, ""))[:OPENING_LINES].to_pylist()
        return 2 * sum(_is_value(cell) or bool(WITH_UNIT.fullmatch(cell)) for cell in filled) <= len(filled)

    def numbers(self, column: int) -> np.ndarray:
        """Return (rows,) float64, with NaN for an empty cell."""
        values = self._columns[column]
        if not pa.types.is_string(values.type):
            return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if self._decimal != ",":
            try:
                return values.cast(pa.float64()).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                pass
        return self._typed_numbers(column)

    def _typed_numbers(self, column: int) -> np.ndarray:
        texts, decimal = compute.utf8_lower(self.texts(column)), self._decimal or "."
        if not self._is_sure and (row := compute.index(compute.match_substring(texts, ","), True).as_py()) >= 0:
            raise self._unreadable(
                column, row, 'could have a decimal comma or a thousands separator. Declare decimal = "," or "."'
            )
        # A mark between thousands has three digits after it; any other is left to fail below.
        grouping, point = (r"[.'’ \xa0\x{202f}]", ",") if decimal == "," else (r"[,'’ \xa0\x{202f}]", r"\.")
        is_grouped = compute.match_substring_regex(
            texts, rf"^[-+−(]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({point}\d*)?[-)]?$"
        )
        texts = compute.if_else(is_grouped, compute.replace_substring_regex(texts, grouping, ""), texts)
        texts = compute.replace_substring_regex(texts, r"^(?:−(.*)|\((.*)\)|(.+)-)$", r"-\1\2\3")
        if decimal == ",":
            texts = compute.replace_substring(compute.replace_substring(texts, ".", "?"), ",", ".")
        texts = compute.utf8_ltrim(texts, "+")
        texts = compute.coalesce(pa.array(WORDS.values()).take(compute.index_in(texts, pa.array(WORDS))), texts)
        is_number = compute.match_substring_regex(texts, r"^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$")
        if (row := compute.index(is_number, False).as_py()) >= 0:
            raise self._unreadable(
                column, row, f"is not a number with the decimal mark {decimal!r}. Mend or empty the cell"
            )
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _unreadable(self, column: int, row: int, problem: str) -> FerryError:
        return FerryError(
            f"In {self.place(row)}, {self.texts(column)[row].as_py()!r} under {self.names[column]!r} {problem}."
        )


def read_parquet(path: Path) -> Cells:
    """A column of lists becomes one for each entry. Rows count from 0."""
    file = parquet.ParquetFile(path)
    _require_within_limits(file.metadata.num_rows, file.metadata.num_columns)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    # A run of equal values takes no room even before compression.
    declared = sum(max(chunk.total_uncompressed_size, BYTES_PER_VALUE * chunk.num_values) for chunk in chunks)
    require_plausible("It", declared, path.stat().st_size)
    table, names, columns = file.read(), [], []
    for name, pieces in zip(table.column_names, table.columns, strict=True):
        column = pieces.combine_chunks()
        if not hasattr(column, "value_lengths"):
            names.append(name)
            columns.append(column.cast(pa.string()) if pa.types.is_large_string(column.type) else column)
            continue
        sizes = column.value_lengths().fill_null(0).to_numpy()
        if (ragged := np.flatnonzero(sizes != sizes[0])).size:
            raise FerryError(
                f"In row {ragged[0]}, {name!r} has {sizes[ragged[0]]} numbers, and row 0 has {sizes[0]}. "
                "Mend or remove the row."
            )
        names += [f"{name}[{index}]" for index in range(sizes[0])]
        columns += [compute.list_element(column, index) for index in range(sizes[0])]
    return Cells(names, columns, np.arange(table.num_rows), ".")


def read_csv(path: Path, decimal: str | None) -> Cells:
    try:
        with path.open(encoding="utf-8-sig") as file:
            opening = list(islice(iter(partial(file.readline, LONGEST_LINE), ""), OPENING_LINES))
    except UnicodeDecodeError as error:
        raise FerryError(f"It is not UTF-8 text ({error}). Save it as CSV UTF-8.") from None
    separator, grid = max(
        ((each, _split(opening, each)) for each in SEPARATORS), key=lambda pair: _count_values(pair[1])
    )
    if separator == " ":
        raise FerryError("Its cells are parted by spaces. Save it with commas, semicolons or tabs.")
    names, start = _header(grid)
    table, lines = _read_body(path, separator, len(names), start)
    _require_within_limits(table.num_rows, len(names))
    columns = [column.combine_chunks() for column in table.columns]
    found = decimal or _decimal_mark(columns) or ("," if separator == ";" and _has(columns, ",") else None)
    return Cells(names, columns, lines, found, bool(found))


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return [[cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])] for line in lines]


def _is_value(cell: str) -> bool:
    return bool(cell) and bool(NUMBER.fullmatch(cell) or cell.lower().lstrip("-") in (*WORDS, "inf", "nan"))


def _count_values(grid: list[list[str]]) -> int:
    """Count the numbers in rows that are no wider than some row of names."""
    widest = max((len(row) for row in grid if any(row) and not any(map(_is_value, row))), default=MOST_COLUMNS)
    return sum(sum(map(_is_value, row)) for row in grid if 1 < len(row) <= widest + 1)


def _header(grid: list[list[str]]) -> tuple[list[str], int]:
    """Return the columns' names, with the units from a row below them, and how many lines precede the data."""
    counts = Counter(sum(map(_is_value, row)) for row in grid)
    usual = max(counts, key=lambda count: count * counts[count], default=0)
    start = next((index for index, row in enumerate(grid) if sum(map(_is_value, row)) > max(usual / 2, 1)), None)
    if start is None:
        raise FerryError(
            f"It has no row of numbers in its first {OPENING_LINES} lines. Give a table with a row for each step."
        )
    above = [row for row in grid[:start] if any(row)][-2:]
    if len(above) == 2 and len(above[0]) == len(above[1]) and _is_units(*above):
        above = [
            [f"{name} [{unit.strip('[]()')}]" if unit.strip("-") else name for name, unit in zip(*above, strict=True)]
        ]
    if not above or sum(map(bool, above[-1])) <= usual / 2:
        raise FerryError(f"It has no header above row {start + 1}. Add a row that names the columns.")
    names = [name.lstrip("#% ") for name in above[-1]]
    return names + [""] * (len(grid[start]) == len(names) + 1 and not grid[start][-1]), start


def _is_units(names: list[str], units: list[str]) -> bool:
    return (
        2 * sum(map(bool, names)) > len(names)
        and any(is_unit(unit.strip("[]()")) for unit in units)
        and len(set(units)) < len(units)
    )


def _read_body(path: Path, separator: str, width: int, start: int) -> tuple[pa.Table, np.ndarray]:
    """Return the rows as text and their line numbers, without those that are blank, comments or the header again."""
    names = [str(index) for index in range(width)]
    ragged: list[arrow_csv.InvalidRow] = []
    skipped: list[arrow_csv.InvalidRow] = []

    def judge(row: arrow_csv.InvalidRow) -> str:
        is_filler = not row.text.strip(f"{separator} \t\x1a") or row.text.startswith("#")
        (skipped if is_filler else ragged).append(row)
        return "skip" if is_filler else "error"

    try:
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(use_threads=False, skip_rows=start, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=judge
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise FerryError(
            f"Row {ragged[0].number} has {ragged[0].actual_columns} cells, and the header {width}. "
            "Mend the row, or remove it if the recording was cut there."
        ) from None
    lines = np.setdiff1d(start + 1 + np.arange(table.num_rows + len(skipped)), [row.number for row in skipped], True)
    has_digit = compute.match_substring_regex(
        compute.binary_join_element_wise(*table.columns, " "), r"(^|[^\pL\d_\[])\d"
    )
    is_kept = has_digit.to_numpy(zero_copy_only=False)
    return table.filter(is_kept), lines[is_kept]


def _decimal_mark(columns: list[pa.Array]) -> str | None:
    """Return the mark that some number has where it cannot part thousands."""
    for mark in ",.":
        odd_tail = rf"[\d.,' ]*[{mark}](\d{{1,2}}|\d{{4,}})"
        odd_head = rf"(0?|\d{{4,}}|\d+[^\d{mark}][\d.,' ]*\d)[{mark}]\d+"
        if _has(columns, rf"^\s*\D?({odd_tail}|{odd_head})([eE].*)?[-)]?\s*$"):
            return mark
    return None


def _has(columns: list[pa.Array], pattern: str) -> bool:
    return any(
        compute.any(compute.match_substring_regex(column[: 50 * OPENING_LINES], pattern)).as_py() for column in columns
    )


def _require_within_limits(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS or rows * columns > MOST_NUMBERS:
        raise FerryError(f"It has {rows:,} rows of {columns:,} cells, which is past the limits. Split the file.")
