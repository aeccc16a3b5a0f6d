"""The highest keys of each group, in one pass and with no sort."""

from dpngram.arrays.tables import Id, Int32
from dpngram_kernels.jit import jit_compile


@jit_compile
def update_top_keys(groups: Int32, keys: Id, top_keys: Id) -> None:
    """Keep in each row of `top_keys`, initially zeros, the highest distinct `keys` of its group, highest first."""
    capacity = top_keys.shape[1]
    for row in range(len(keys)):
        group, key, rank = groups[row], keys[row], capacity
        while rank > 0 and top_keys[group, rank - 1] < key:
            rank -= 1
        if rank < capacity and (rank == 0 or top_keys[group, rank - 1] != key):
            for lower in range(capacity - 1, rank, -1):
                top_keys[group, lower] = top_keys[group, lower - 1]
            top_keys[group, rank] = key
