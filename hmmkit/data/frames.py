"""polars' and Arrow's tables, which come in as pandas' and go back out as their own."""

from importlib import import_module

import pandas as pd

_LIBRARIES = ("polars", "pyarrow")


def library_of(container: object) -> str | None:
    """Name the library of a table or a column, if it is one of these."""
    package = type(container).__module__.partition(".")[0]
    return package if package in _LIBRARIES else None


def to_pandas(container: object) -> pd.DataFrame | pd.Series:
    """Convert a column at a time, which needs no third library."""
    import narwhals as nw

    def convert(column: nw.Series) -> pd.Series:
        values = pd.Series(column.to_numpy(), name=column.name or None, copy=False)
        return values.astype("category") if column.dtype in (nw.Categorical, nw.Enum) else values

    table = nw.from_native(container, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return pd.DataFrame({column.name: convert(column) for column in table.iter_columns()})
    if isinstance(table, nw.Series):
        return convert(table)
    if hasattr(container, "to_pandas"):  # Arrow's plain arrays and record batches.
        return container.to_pandas()
    raise TypeError(
        f"X is a {type(container).__name__}, but must be a table, a column or a list of those. "
        "Call collect on a lazy table, and partition_by for groups."
    )


def from_pandas(result: pd.DataFrame | pd.Series, library: str) -> object:
    """Convert a result for an input that came from `library`."""
    import narwhals as nw

    def convert(name: object, values: pd.Series) -> nw.Series:
        plain = values.to_numpy()
        cells = plain.tolist() if plain.dtype == object else plain
        return nw.new_series(str(name), cells, backend=import_module(library))

    if isinstance(result, pd.Series):
        return convert(result.name or "", result).to_native()
    columns = {str(name): convert(name, values) for name, values in result.items()}
    return nw.from_dict(columns, backend=import_module(library)).to_native()
