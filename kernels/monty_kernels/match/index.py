"""A graph's grid of cells. Matches count only within a fixed distance, so each cell lists its candidates."""

import math

from monty_kernels.compile import Array, kernel
from monty_kernels.simd import LANES


@kernel
def list_blocks(locations: Array, reach: float, last_block: Array, cursors: Array, entries: Array) -> None:
    """Visit each pair of a cell and a block with a node within `reach` of it; all lengths are in cells.

    Each visit advances the cell's cursor, after writing the block there if `entries` is not empty. So one
    call counts and a second fills. `last_block`, shaped as the grid, is scratch filled with -1.
    """
    for node in range(len(locations)):
        x, y, z = locations[node, 0], locations[node, 1], locations[node, 2]
        for i in range(max(0, int(x - reach)), min(last_block.shape[0], int(x + reach) + 1)):
            for j in range(max(0, int(y - reach)), min(last_block.shape[1], int(y + reach) + 1)):
                left = reach**2 - max(0.0, i - x, x - i - 1) ** 2 - max(0.0, j - y, y - j - 1) ** 2
                if left < 0:
                    continue
                half = math.sqrt(left)
                for k in range(max(0, int(z - half)), min(last_block.shape[2], int(z + half) + 1)):
                    if last_block[i, j, k] != node // LANES:
                        last_block[i, j, k] = node // LANES
                        if len(entries):
                            entries[cursors[i, j, k]] = node // LANES
                        cursors[i, j, k] += 1
