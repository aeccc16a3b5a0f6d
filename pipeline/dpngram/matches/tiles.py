"""Tiles: pairs of blocks, in the upper triangle. A task takes a rectangle of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.tables import Arrays, Id, Int32

MAX_SIDE_BLOCKS = 128  # bounds a task's memory


class Rectangle(NamedTuple):
    """Row and column ranges of blocks: either above the diagonal, or equal, which makes it a triangle."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def is_triangle(self) -> bool:
        return self.top == self.left

    @property
    def tile_count(self) -> int:
        height, width = self.bottom - self.top, self.right - self.left
        return height * (height + 1) // 2 if self.is_triangle else height * width

    def split_rows(self, index: int) -> list["Rectangle"]:
        top, bottom, left, right = self
        if self.is_triangle:
            return [
                Rectangle(top, index, top, index),
                Rectangle(top, index, index, right),
                Rectangle(index, right, index, right),
            ]
        return [Rectangle(top, index, left, right), Rectangle(index, bottom, left, right)]

    def split_columns(self, index: int) -> list["Rectangle"]:
        return (
            self.split_rows(index)
            if self.is_triangle
            else [self._replace(right=index), self._replace(left=index)]
        )

    def bisect_longer_side(self) -> list["Rectangle"]:
        """Return the parts after splitting the longer side in half. A single tile is not split."""
        if self.tile_count == 1:
            return [self]
        if self.bottom - self.top >= self.right - self.left:
            return self.split_rows((self.top + self.bottom) // 2)
        return self.split_columns((self.left + self.right) // 2)


@dataclass(frozen=True, eq=False)
class Coverage(Arrays):
    """The tiles of a checkpoint. It identifies blocks by content, so it stays valid when the layout changes."""

    blocks: Id  # 0 for a block whose tiles are invalidated
    rectangles: Int32  # [n, 4], ranges of `blocks`

    @classmethod
    def from_rectangles(cls, rectangles: Iterable[Rectangle], blocks: NDArray[np.uint64]) -> Self:
        ranges = np.array(list(rectangles), np.int32).reshape(-1, 2)
        deltas = np.zeros(len(blocks) + 1, np.int64)
        np.add.at(deltas, ranges[:, 0], 1)
        np.add.at(deltas, ranges[:, 1], -1)
        used_indices = np.flatnonzero(np.cumsum(deltas))
        return cls(
            blocks[used_indices], np.searchsorted(used_indices, ranges).reshape(-1, 4).astype(np.int32)
        )

    def map_to_blocks(self, blocks: NDArray[np.uint64]) -> Iterator[Rectangle]:
        """Yield the same tiles as index ranges of `blocks`, except those of blocks that it lacks."""
        indices = np.full(len(self.blocks), -2)
        if len(blocks):
            order = np.argsort(blocks)
            nearest = order[np.searchsorted(blocks, self.blocks, sorter=order) % len(blocks)]
            indices = np.where(blocks[nearest] == self.blocks, nearest, -2)
        breaks = np.flatnonzero(np.diff(indices) != 1) + 1

        def map_range(start: int, end: int) -> list[tuple[int, int]]:
            inner_breaks = breaks[
                np.searchsorted(breaks, start, "right") : np.searchsorted(breaks, end)
            ].tolist()
            return [
                (int(indices[a]), int(indices[a]) + b - a)
                for a, b in pairwise([start, *inner_breaks, end])
                if indices[a] >= 0
            ]

        for top, bottom, left, right in self.rectangles.tolist():
            for rows, columns in product(map_range(top, bottom), map_range(left, right)):
                if top != left or rows <= columns:
                    yield Rectangle(*min(rows, columns), *max(rows, columns))


def subtract_rectangles(rectangle: Rectangle, completed: NDArray[np.int64]) -> Iterator[Rectangle]:
    """Yield the parts of `rectangle` outside the rectangles `completed` `[n, 4]`, which may overlap."""
    top, bottom, left, right = completed.T
    completed = completed[
        (top < rectangle.bottom)
        & (bottom > rectangle.top)
        & (left < rectangle.right)
        & (right > rectangle.left)
    ]
    top, bottom, left, right = completed.T
    is_covering = (
        (top <= rectangle.top)
        & (bottom >= rectangle.bottom)
        & (left <= rectangle.left)
        & (right >= rectangle.right)
    )
    if not len(completed):
        yield rectangle
    elif not is_covering.any():
        rows = completed[:, :2][(completed[:, :2] > rectangle.top) & (completed[:, :2] < rectangle.bottom)]
        columns = completed[:, 2:][(completed[:, 2:] > rectangle.left) & (completed[:, 2:] < rectangle.right)]
        edges, split = (
            (rows, rectangle.split_rows) if len(rows) >= len(columns) else (columns, rectangle.split_columns)
        )
        for part in split(int(np.sort(edges)[len(edges) // 2])):
            yield from subtract_rectangles(part, completed)


class TilePlan:
    """The pending tiles, returned as adjacent rectangles of any requested size.

    It holds only a stack of rectangles and halves the top one on demand, so it stays small for any corpus.
    """

    def __init__(
        self,
        block_sizes: NDArray[np.int64],
        completed: Iterable[Rectangle],
        excluded: Sequence[Rectangle] = (),
    ) -> None:
        """`block_sizes` is the number of search frames in each block. The `excluded` tiles must be disjoint."""
        self.frame_bounds = [0, *np.cumsum(block_sizes).tolist()]
        self.full_rectangle = full = Rectangle(0, len(block_sizes), 0, len(block_sizes))
        self.tile_count = full.tile_count - sum(rectangle.tile_count for rectangle in excluded)
        self.cell_count = self.count_cells(full) - sum(map(self.count_cells, excluded))
        self.stack: list[Rectangle] = []
        self.tiles_left = self.cells_left = 0
        if len(block_sizes):
            skipped = np.array([*completed, *excluded], np.int64).reshape(-1, 4)
            self.push_rectangles(list(subtract_rectangles(full, skipped)))

    def count_cells(self, rectangle: Rectangle) -> int:
        top, bottom, left, right = (self.frame_bounds[index] for index in rectangle)
        return (bottom - top) * (right - left) // (2 if rectangle.is_triangle else 1)

    def take_rectangle(self, max_cells: float) -> Rectangle:
        """Remove and return the next rectangle, which is one tile or has at most `max_cells` cells."""
        while True:
            rectangle = self.stack.pop()
            self.tiles_left -= rectangle.tile_count
            self.cells_left -= self.count_cells(rectangle)
            side = max(rectangle.bottom - rectangle.top, rectangle.right - rectangle.left)
            if rectangle.tile_count == 1 or (
                self.count_cells(rectangle) <= max_cells and side <= MAX_SIDE_BLOCKS
            ):
                return rectangle
            self.push_rectangles(rectangle.bisect_longer_side())

    def push_rectangles(self, rectangles: list[Rectangle]) -> None:
        self.stack += reversed(rectangles)
        self.tiles_left += sum(rectangle.tile_count for rectangle in rectangles)
        self.cells_left += sum(map(self.count_cells, rectangles))
