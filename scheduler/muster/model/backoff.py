"""Pauses between tries."""


def backoff(failures: int, first: float, longest: float) -> float:
    """`first` after one failure, doubling with each further one up to `longest`."""
    return min(first * 2.0 ** min(failures - 1, 64), longest)
