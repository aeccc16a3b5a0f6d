"""Tables: dataclasses whose fields are typed columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Self, get_type_hints

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas

Bool = Annotated[NDArray[np.bool_], np.bool_]
Int8 = Annotated[NDArray[np.int8], np.int8]
UInt8 = Annotated[NDArray[np.uint8], np.uint8]
Int32 = Annotated[NDArray[np.int32], np.int32]
UInt32 = Annotated[NDArray[np.uint32], np.uint32]
Int64 = Annotated[NDArray[np.int64], np.int64]
Float16 = Annotated[NDArray[np.float16], np.float16]
Float32 = Annotated[NDArray[np.float32], np.float32]
Float64 = Annotated[NDArray[np.float64], np.float64]
Id = Annotated[NDArray[np.uint64], np.uint64]  # a content hash
Text = Annotated[NDArray[Any], object]


def _parse_column_dtypes(table_type: type) -> dict[str, Any]:
    hints = get_type_hints(table_type, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


get_column_dtypes: Callable[[type], dict[str, Any]] = cache(_parse_column_dtypes)


@dataclass(frozen=True, eq=False)
class Arrays:
    """Named arrays of any shape, each cast to its field's declared dtype. Store entries are instances of this."""

    def __post_init__(self) -> None:
        for name, dtype in get_column_dtypes(type(self)).items():
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype))

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Concatenate one or more `parts` along the first axis of each array."""
        return cls(*map(np.concatenate, zip(*(part.columns().values() for part in parts), strict=True)))

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in get_column_dtypes(type(self))}


@dataclass(frozen=True, eq=False)
class Table(Arrays):
    """Columns of equal length. Indexing with a mask, a slice or row indices returns a table of those rows."""

    @classmethod
    def from_rows(cls, rows: Iterable[Iterable[Any]]) -> Self:
        return cls(*(list(zip(*rows, strict=True)) or [()] * len(get_column_dtypes(cls))))

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        return super().concatenate(list(parts) or [cls.from_rows([])])

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def __getitem__(self, rows: slice | NDArray[Any] | list[int]) -> Self:
        if not isinstance(rows, np.ndarray):
            return type(self)(*(column[rows] for column in self.columns().values()))
        # `take` is several times faster than indexing with a mask, or than indexing a column that has two axes.
        indices = np.arange(len(self))[rows] if rows.dtype == bool else rows
        return type(self)(*(column.take(indices, axis=0) for column in self.columns().values()))

    def rows(self) -> Iterable[tuple[Any, ...]]:
        """Iterate over the rows, as tuples of Python scalars."""
        return zip(*(column.tolist() for column in self.columns().values()), strict=True)

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.columns())
