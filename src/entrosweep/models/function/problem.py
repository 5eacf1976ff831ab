"""Calling a user's function on a batch of cells."""

import itertools
import pickle
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from entrosweep.core.digests import digest
from entrosweep.core.errors import described
from entrosweep.core.model import Cells, Layout, Setup, Solution
from entrosweep.core.status import Status
from entrosweep.core.streams import Stream
from entrosweep.models.function.columns import ColumnGenerator
from entrosweep.models.function.results import Collector, layout_of

DRAW_LABELS = ("replicate", "scenario")
"""The parameters that choose what `rng` draws."""
PAUSE_SECONDS = 1.0


class FunctionProblem:
    """Its layout is empty until the engine sets the stored one, or a first cell shows what is returned."""

    def __init__(
        self,
        function: Callable[..., Any],
        setup: Setup,
        passed: Sequence[str],
        takes_rng: bool,
        vectorized: bool,
    ) -> None:
        self.layout = Layout({})
        self._function = function
        self._seed = setup.seed if takes_rng else None
        self._vectorized = vectorized
        self._swept = [name for name in passed if name in setup.swept]
        self._fixed = {name: setup.fixed[name] for name in passed if name not in setup.swept}
        self._mutable = pickle.dumps({k: v for k, v in self._fixed.items() if isinstance(v, list | dict)})
        self._has_mutable = any(isinstance(value, list | dict) for value in self._fixed.values())
        for value in self._fixed.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)  # one cell must not change what the next one is given

    def solve(self, cells: Cells, wanted: Collection[str] | None) -> Solution:
        return self._solve_columns(cells, wanted) if self._vectorized else self._solve_each(cells, wanted)

    def _solve_columns(self, cells: Cells, wanted: Collection[str] | None) -> Solution:
        arguments: dict[str, Any] = {name: cells[name].copy() for name in self._swept}
        if self._seed is not None:
            arguments["rng"] = ColumnGenerator(self._seed, list(_draw_keys(cells)))
        result = self._function(**self._fixed | pickle.loads(self._mutable), **arguments)
        if not self.layout.outputs:
            self.layout = layout_of(result, wanted, leading=1)
        collector = Collector(self.layout, cells.size, wanted is None)
        collector.put_columns(result)
        return Solution(np.full(cells.size, Status.OK, np.uint8), collector.arrays)

    def _solve_each(self, cells: Cells, wanted: Collection[str] | None) -> Solution:
        """Returns after about a second with the rest pending, so that slow cells are saved as they end."""
        status, messages = np.zeros(cells.size, np.uint8), {}
        collector = Collector(self.layout, cells.size, wanted is None)
        function, clock, ok = self._function, time.perf_counter, int(Status.OK)
        pause = clock() + PAUSE_SECONDS
        for row, arguments in enumerate(self._arguments(cells)):
            try:
                result = function(**arguments)
                if not collector.arrays:
                    self.layout = layout_of(result, wanted, leading=0)
                    collector = Collector(self.layout, cells.size, wanted is None)
                collector.put(row, result)
                status[row] = ok
            except (Exception, SystemExit) as error:
                status[row], messages[row] = Status.ERROR, described(error)
            if clock() > pause:
                break
        return Solution(status, collector.finished(status == ok), messages)

    def _arguments(self, cells: Cells) -> Iterator[Mapping[str, Any]]:
        arguments, names = dict(self._fixed), self._swept
        rows = zip(*(cells[name].tolist() for name in names), strict=True) if names else [()] * cells.size
        stream = None if self._seed is None else Stream(self._seed, "rng")
        keys = _draw_keys(cells)
        for values in rows:
            arguments.update(zip(names, values))  # noqa: B905  (the keyword doubles the cost of this line)
            if self._has_mutable:
                arguments.update(pickle.loads(self._mutable))
            if stream:
                arguments["rng"] = stream.at(*next(keys))
            yield arguments


def _draw_keys(cells: Cells) -> Iterator[tuple[int, ...]]:
    def key(label: Any) -> int:
        if isinstance(label, int | float) and 0 <= label < 2**63 and label == int(label):
            return int(label)
        return 0 if label is None else int(digest(str(label).encode()), 16)

    columns = [
        map(key, cells.swept[name].tolist())
        if name in cells.swept
        else itertools.repeat(key(cells.fixed.get(name)), cells.size)
        for name in DRAW_LABELS
    ]
    return zip(*columns, strict=True)
