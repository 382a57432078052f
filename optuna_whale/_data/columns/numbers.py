"""Numbers as people write them, with either decimal mark and any grouping of thousands."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from optuna_whale._data.cells import MISSING_WORDS, Column
from optuna_whale._data.settings import TableSettings

_TRUTH = {"true": 1.0, "wahr": 1.0, "vrai": 1.0, "false": 0.0, "falsch": 0.0, "faux": 0.0}
# A currency, a percent sign, a closing semicolon or a unit after a space; one kind in a column.
_UNIT = r"[$€£¥₹%]|;$| [A-Za-z°μ][A-Za-z°μ/]{0,5}[23]?$"
_INFINITY = r"[-+]?(?i:inf(?:inity)?|nan)"


def _pattern(mark: str) -> str:
    """Numbers with this decimal mark, and the other mark, a space or an apostrophe in thousands."""
    point, group = re.escape(mark), "[,'’ ]" if mark == "." else "[.'’ ]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


_SIGNED = {
    mark: rf"^(?:[-+−–]? ?{_pattern(mark)}|\({_pattern(mark)}\)|{_pattern(mark)}-|{_INFINITY})$"
    for mark in ".,"
}
_MATCH = {mark: re.compile(pattern).match for mark, pattern in _SIGNED.items()}
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?").fullmatch


def _bare(text: str) -> str:
    return re.sub(_UNIT, "", text).strip()


def is_bare_number(text: str) -> bool:
    return bool(_PLAIN(text) or _MATCH["."](text) or _MATCH[","](text))


def is_number(text: str) -> bool:
    """With a unit or without."""
    return is_bare_number(text) or is_bare_number(_bare(text))


def holds_numbers(column: Column, missing: Iterable[object] = ()) -> bool:
    """Whether most of its cells are numbers. A column without a single value counts too."""
    if not column.is_text:
        kind = column.cells.type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind)) or (
            pa.types.is_boolean(kind) or pa.types.is_decimal(kind)
        )
    markers = set(map(str, missing))
    sample = [text for text in column.sample if text not in markers]
    if sum(map(bool, map(_PLAIN, sample))) > len(sample) / 2:
        return True
    numbers = [text for text in sample if is_number(text)]
    units = {unit for text in numbers for unit in re.findall(_UNIT, text)}
    truths = all(text.lower() in _TRUTH for text in sample)
    return truths or (len(numbers) > len(sample) / 2 and len(units) <= 1)


def vouched_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark under which more of these texts are numbers, if there is one."""
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            bare = _bare(text)
            lead += bool(_MATCH["."](bare)) - bool(_MATCH[","](bare))
            if abs(lead) > 10:
                break
    return None if not lead else "." if lead > 0 else ","


def read_numbers(
    column: Column, settings: TableSettings, table_mark: Callable[[], str | None], separator: str
) -> np.ndarray:
    """Floats, with NaN where a cell is missing. `table_mark` asks the other columns."""
    markers = [str(marker) for marker in settings.missing]
    if not column.is_text:
        values = np.array(column.cells.cast(pa.float64(), safe=False).to_numpy())
    else:
        mark = settings.decimal or vouched_mark(column.sample) or table_mark()
        mark = mark or _last_resort(column, separator)
        values, done = np.empty(len(column.cells)), 0
        for chunk in column.cells.chunks:
            parsed = _parse(chunk, mark, markers)
            if isinstance(parsed, int):
                raise ValueError(
                    f"Column {column.name!r} holds numbers, but {column.rows.name(done + parsed)} "
                    f"says {column.says(done + parsed)!r}. Correct it, or name it with --missing."
                )
            values[done : (done := done + len(chunk))] = parsed.to_numpy(zero_copy_only=False)
    values[np.isinf(values) | np.isin(values, as_floats(markers))] = np.nan
    return values


def as_floats(texts: Iterable[object]) -> list[float]:
    return [float(text) for text in map(str, texts) if _PLAIN(text)]


def _last_resort(column: Column, separator: str) -> str:
    """No sample settles the mark, so the whole column is searched, and then the user is asked."""
    marked = column.cells.filter(pc.match_substring_regex(column.cells, "[.,]"))
    texts = [text.strip() for text in marked.unique()[:100_000].to_pylist()]
    if mark := vouched_mark(texts):
        return mark
    doubtful = [text for text in texts if is_number(text)]
    if not doubtful:
        return "."
    # Three decimals in every cell of an English file are decimals. 988 beside 1.050 is not so.
    uniform = len(marked) == len(column.cells) - column.cells.null_count or all(
        "." in text for text in column.sample
    )
    if separator != ";" and uniform and not any("," in text for text in doubtful):
        return "."
    row = pc.index(pc.match_substring(column.cells, doubtful[0]), True).as_py()
    raise ValueError(
        f"{doubtful[0]!r} in {column.rows.name(row)} of column {column.name!r} could have a "
        "decimal mark or a thousands separator; say which is the decimal mark with --decimal."
    )


def _parse(cells: pa.Array, mark: str, markers: list[str]) -> pa.Array | int:
    """The floats, or the place of the first cell that is none. Cheap readings are tried first."""

    def plainly(texts: pa.Array) -> pa.Array | None:
        if mark == "," and pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        with suppress(pa.ArrowInvalid):
            return (pc.replace_substring(texts, ",", ".") if mark == "," else texts).cast("float64")
        return None

    if (floats := plainly(cells)) is not None:
        return floats
    cells = pc.utf8_trim_whitespace(cells)
    lower = pc.ascii_lower(cells)
    missing = pc.is_in(lower, pa.array([*MISSING_WORDS, *(m.lower() for m in markers)]))
    cells = pc.if_else(missing, None, cells)
    if (floats := plainly(cells)) is not None:
        return floats
    truths = pc.index_in(lower, pa.array(list(_TRUTH)))
    if truths.null_count == cells.null_count:
        return pa.array(list(_TRUTH.values())).take(truths)
    cells = pc.utf8_normalize(cells, "NFKC")
    units = pc.extract_regex(cells, f"(?P<unit>{_UNIT})").flatten()[0]
    if units.null_count < len(units):
        usual = max(units.drop_null().value_counts().to_pylist(), key=lambda n: n["counts"])
        cells = pc.utf8_trim_whitespace(pc.replace_substring(cells, usual["values"], ""))
    if (stray := pc.index(pc.match_substring_regex(cells, _SIGNED[mark]), False).as_py()) >= 0:
        return stray
    negative = pc.match_substring_regex(cells, "^[-−–(]|-$")
    noise = f"^[-+−–(]|[-)]$|['’ {',' if mark == '.' else '.'}]"
    digits = pc.replace_substring(pc.replace_substring_regex(cells, noise, ""), ",", ".")
    return pc.if_else(negative, pc.negate(floats := digits.cast("float64")), floats)
