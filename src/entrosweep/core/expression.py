"""The condition language of `exclude` and `--where`: arithmetic and comparisons, with no `eval`."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import is_text

MAX_LENGTH = 2000
_GRAMMAR = (
    "Use names, numbers, quoted words, + - * / ** %, comparisons, in [...], and, or, not, "
    "abs, sqrt, exp, log, log10 and isnan. Write an unusual name in backticks."
)


def _equal(left: Any, right: Any) -> Any:
    """Numbers are equal within rounding, as labels are."""
    if is_text(left) or isinstance(right, str | bool) or isinstance(left, bool):
        return left == right
    return (left == right) | (abs(left - right) < 5e-12 * abs(right))


_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: _equal,
    ast.NotEq: lambda a, b: np.logical_not(_equal(a, b)),
    ast.Lt: lambda a, b: (a < b) & np.logical_not(_equal(a, b)),
    ast.Gt: lambda a, b: (a > b) & np.logical_not(_equal(a, b)),
    ast.LtE: lambda a, b: (a < b) | _equal(a, b),
    ast.GtE: lambda a, b: (a > b) | _equal(a, b),
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS = {name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "isnan")}


class Condition:
    """A parsed condition. Call it with a number, a word, an array or a DataArray for each of its `names`."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > MAX_LENGTH:
            raise InputError(f"A condition may have {MAX_LENGTH} characters; this one has {len(text)}.")
        quoted = re.findall(r"`([^`]*)`", text)
        self._aliases = {f"_quoted{i}": name for i, name in enumerate(quoted)}
        source = re.sub(r"`([^`]*)`", lambda match: f"_quoted{quoted.index(match[1])}", text)
        try:
            self._tree = ast.parse(source.strip(), mode="eval").body
        except (SyntaxError, RecursionError, MemoryError, ValueError):
            raise self._refusal(f"cannot be read (equality is ==). {_GRAMMAR}") from None
        nodes = list(ast.walk(self._tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        self.names = frozenset(
            self._aliases.get(node.id, node.id)
            for node in nodes
            if isinstance(node, ast.Name) and id(node) not in called and node.id not in ("true", "false")
        )

    def __call__(self, values: Mapping[str, Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self._truth(self._tree, values)
        except (TypeError, OverflowError, RecursionError):
            raise self._refusal("does arithmetic on words, or is too large to work out.") from None

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"The condition {self.text!r} {reason}")

    def _truth(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        result = self._value(node, values)
        if getattr(result, "dtype", type(result)) not in (bool, np.bool_):
            raise self._refusal(f"is not true or false at {ast.unparse(node)!r}. Compare it with a value.")
        return result

    def _compare(self, how: ast.cmpop, left: Any, right: ast.expr, values: Mapping[str, Any]) -> Any:
        if isinstance(how, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple) and right.elts:
            found = reduce(operator.or_, (self._compare(ast.Eq(), left, item, values) for item in right.elts))
            return found if isinstance(how, ast.In) else np.logical_not(found)
        if type(how) not in _COMPARISONS:
            raise self._refusal(f"has a comparison that is not understood. {_GRAMMAR}")
        other = self._value(right, values)
        if is_text(left) != is_text(other):
            raise self._refusal("compares a word with a number. Put words, and IDs too, in quotes.")
        return _COMPARISONS[type(how)](left, other)

    def _value(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(value=bool() | str() as constant):
                return constant
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id="true" | "false" as word):
                return word == "true"
            case ast.Name(id=name):
                return values[self._aliases.get(name, name)]
            case ast.BoolOp(op=how, values=parts):
                join = np.logical_and if isinstance(how, ast.And) else np.logical_or
                return reduce(join, (self._truth(part, values) for part in parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return np.logical_not(self._truth(operand, values))
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](self._value(operand, values))
            case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _ARITHMETIC:
                return _ARITHMETIC[type(operation)](self._value(left, values), self._value(right, values))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._value(argument, values))
            case ast.Compare(left=first, ops=comparisons, comparators=rest):
                pairs = zip(comparisons, pairwise([first, *rest]), strict=True)
                tests = (self._compare(how, self._value(a, values), b, values) for how, (a, b) in pairs)
                return reduce(np.logical_and, tests)
        raise self._refusal(f"is not understood at {ast.unparse(node)!r}. {_GRAMMAR}")
