"""Design matrices: input columns as numbers, with an indicator for each level of a category."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from hmmkit.alphabet import count_symbols, in_order
from hmmkit.data.tables import (
    CellError,
    Table,
    as_floats,
    column_means,
    encode_columns,
    select,
    width,
)
from hmmkit.engine.arrays import Array, Floats, allocate

# For each column: None if it holds numbers, and otherwise its levels.
Levels = Sequence[Sequence[Hashable] | None]
Survey = dict[int, dict[str, dict[Hashable, int]]]

MOST_LEVELS = 2000  # The curvature of a fit grows with the square of the inputs.


def survey_levels(table: Table) -> Survey:
    """Count the values of the columns that are not plainly numbers. Surveys add up over chunks."""
    found: Survey = {}
    for position in range(width(table)):
        column = (
            table.iloc[:, position]
            if isinstance(table, pd.DataFrame)
            else select(table, [position])
        )
        found[position] = {}
        if isinstance(column.dtype, pd.CategoricalDtype):
            found[position]["categories"] = column.value_counts(sort=False).to_dict()
        elif column.dtype.kind in "OUST":
            found[position]["values"] = count_symbols(np.asarray(column, object).ravel())
    return found


def settle_levels(found: Survey) -> Levels:
    """Give each column's levels: sorted, or in the order of a pandas categorical."""
    levels: list[list[Hashable] | None] = []
    for position, counts in sorted(found.items()):
        seen = [level for level, count in counts.get("categories", {}).items() if count]
        values = in_order(counts.get("values", {}).keys() - set(seen))
        words = [value for value in values if pd.isna(pd.to_numeric(value, errors="coerce"))]
        if not seen and 0 < len(words) < len(values) / 2:
            raise ValueError(
                f"Input {position} holds numbers, but also {words[0]!r}. Mark what is missing "
                'with NaN, or give the column the dtype "category".'
            )
        if len(seen + words) > MOST_LEVELS:
            raise ValueError(f"Input {position} has over {MOST_LEVELS:,} levels, the limit.")
        levels.append(seen + values if seen or words else None)
    return levels


def design_matrix(table: Table, levels: Levels, every_level: bool = False) -> Floats:
    """Encode inputs, with NaN where one is missing.

    The first level of a category is the reference, unless there is an indicator for `every_level`.
    Only then is a new level taken, with all indicators at zero.
    """
    if width(table) != len(levels):
        raise ValueError(f"X has {width(table)} input columns, but the model has {len(levels)}.")
    if all(each is None for each in levels):
        return as_floats(table)
    blocks = [
        encode_columns(as_floats if known is None else _Indicators(known, every_level), table, [at])
        for at, known in enumerate(levels)
    ]
    return np.hstack(blocks)


class _Indicators:
    def __init__(self, levels: Sequence[Hashable], every_level: bool) -> None:
        self.levels, self.every_level = pd.Index(levels, object, tupleize_cols=False), every_level

    def __call__(self, column: Table) -> Floats:
        values = np.asarray(column, object).ravel()
        codes, missing = self.levels.get_indexer(values), pd.isna(values)
        if not self.every_level and (new := (codes < 0) & ~missing).any():
            problem = f"The levels are {self.levels[:10].tolist()}, but X has {values[new][0]!r}"
            raise CellError(problem, int(new.argmax()), 0)
        numbers = np.arange(not self.every_level, len(self.levels))
        indicators: Floats = allocate((len(codes), len(numbers)))
        indicators[:] = codes[:, None] == numbers
        indicators[missing] = np.nan
        return indicators


def design_labels(
    columns: Sequence[Hashable], levels: Levels, every_level: bool = False
) -> list[Hashable]:
    """Name the columns of `design_matrix`, such as ``sex[male]``."""
    names = columns if len(columns) == len(levels) else range(len(levels))
    return [
        label
        for name, known in zip(names, levels, strict=True)
        for label in (
            [name] if known is None else (f"{name}[{v}]" for v in known[not every_level :])
        )
    ]


def centre_and_scale(design: Floats, indicators: Array) -> tuple[Floats, Floats]:
    """Give each column's mean, and its standard deviation unless it is constant or an indicator."""
    centre = column_means(design)
    spread = np.sqrt(column_means((design - centre) ** 2))
    scale = np.where(spread > 1e-12 * np.abs(centre), spread, np.abs(centre) + 1)
    return centre, np.where(indicators, 1, scale)


def are_indicators(levels: Levels, every_level: bool = False) -> Array:
    """Mark the columns of `design_matrix` that stand for levels."""
    sizes = [1 if known is None else len(known) - (not every_level) for known in levels]
    return np.repeat(np.array([known is not None for known in levels], bool), sizes)
