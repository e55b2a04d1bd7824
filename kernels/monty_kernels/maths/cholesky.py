"""Solving six linear equations, given the lower triangle of their positive definite matrix."""

import math

from monty_kernels.jit.compile import Array, inner


@inner
def factorise(a: Array) -> bool:
    """Cholesky, in place, keeping the diagonal's reciprocals. False if the matrix is singular."""
    for row in range(6):
        for column in range(row + 1):
            rest = a[row, column]
            for k in range(column):
                rest -= a[row, k] * a[column, k]
            if column == row and not rest > 0:
                return False
            a[row, column] = rest * a[column, column] if column < row else 1 / math.sqrt(rest)
    return True


@inner
def solve(factor: Array, x: Array) -> float:
    """Solve in place, and return the solution's length."""
    for row in range(6):
        for k in range(row):
            x[row] -= factor[row, k] * x[k]
        x[row] *= factor[row, row]
    square = 0.0
    for row in range(5, -1, -1):
        for k in range(row + 1, 6):
            x[row] -= factor[k, row] * x[k]
        x[row] *= factor[row, row]
        square += x[row] * x[row]
    return math.sqrt(square)
