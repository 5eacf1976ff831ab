"""What became of a cell. The codes are part of the store format."""

from enum import IntEnum


class Status(IntEnum):
    PENDING = 0
    OK = 1
    NOT_CONVERGED = 2
    INFEASIBLE = 3
    BETA_AT_EDGE = 4
    ISLANDED = 5
    UNDETERMINED = 6
    EXCLUDED = 7
    ERROR = 8
    CRASHED = 9
    TIMED_OUT = 10

    @property
    def word(self) -> str:
        return self.name.lower()


FAILURES = (Status.NOT_CONVERGED, Status.ERROR, Status.CRASHED, Status.TIMED_OUT)
"""Cells that `--retry` solves again. Every other status but `pending` is an answer."""
