"""The `rng` of a vectorized function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from entrosweep.core.streams import Stream

_BY_ARGUMENT_COUNT = (
    "random standard_normal standard_exponential standard_cauchy",
    "choice exponential poisson standard_t standard_gamma chisquare weibull geometric rayleigh pareto",
    "normal uniform lognormal integers gamma beta binomial laplace logistic gumbel vonmises",
    "triangular",
)
_BEFORE_SIZE = {name: count for count, names in enumerate(_BY_ARGUMENT_COUNT) for name in names.split()}


class ColumnGenerator:
    """Row i of each draw is what cell i would draw alone, so a cell's numbers do not depend on its batch."""

    def __init__(self, seed: int, keys: Sequence[tuple[int, ...]]) -> None:
        self._generators = [Stream(seed, "rng").at(*key) for key in keys]

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in _BEFORE_SIZE:
            raise AttributeError(
                f"A vectorized function's rng has no {method!r}. It has {', '.join(_BEFORE_SIZE)}."
            )
        rows, before_size = len(self._generators), _BEFORE_SIZE[method]

        def draw(*arguments: Any, size: Any = None, **options: Any) -> Any:
            arguments, sizes = arguments[:before_size], arguments[before_size:]
            per_cell = () if method == "choice" else (*arguments, *options.values())  # not a population
            if size is None:
                size = sizes[0] if sizes else np.broadcast_shapes(*map(np.shape, per_cell)) or rows
            first, *rest = np.atleast_1d(size).tolist()
            if first != rows or sizes[1:]:
                raise ValueError(
                    "A draw needs a row for each cell. Pass size=(len(column), ...), and name what follows."
                )

            def own(value: Any, row: int) -> Any:
                is_column = per_cell and np.ndim(value) == len(rest) + 1
                return np.broadcast_to(value, (rows, *np.shape(value)[1:]))[row] if is_column else value

            return np.array(
                [
                    getattr(generator, method)(
                        *(own(value, row) for value in arguments),
                        size=rest or None,
                        **{name: own(value, row) for name, value in options.items()},
                    )
                    for row, generator in enumerate(self._generators)
                ]
            )

        return draw
