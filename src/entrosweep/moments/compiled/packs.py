"""Packs of eight numbers that the processor works on at once, and light views of arrays.

The loops over the grid are short, hold many sums at once and skip the stretches where the estimate has
vanished. LLVM's own vectoriser copes with none of that, so the kernels say which numbers go together.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from entrosweep.core.jit import kernel

F = TypeVar("F", bound=Callable[..., Any])
if TYPE_CHECKING:

    def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]: ...
    def typed_as(function: Any) -> Callable[[F], F]: ...
    def lowered_as(function: Any, *arguments: Any) -> Callable[[F], F]: ...
else:
    from numba.extending import intrinsic

    typed_as, lowered_as = type_callable, lower_builtin

LANES = 8
PACK = np.dtype([("lanes", "f8", LANES)])
"""An array of this type reaches the kernels as a view of packs."""
DOUBLE = ir.DoubleType()

step = partial(kernel, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""A kernel that only other kernels call, and that allocates nothing."""


class Pack(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Pack{lanes}")


class View(types.Type):  # type: ignore[misc]
    """A pointer and the length of a row. It is far cheaper to pass and to index than numba's arrays."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"View({item})")


def _pack_model(manager: Any, pack: Pack) -> Any:
    return models.PrimitiveModel(manager, pack, ir.VectorType(DOUBLE, pack.lanes))


def _view_model(manager: Any, view: View) -> Any:
    return models.StructModel(manager, view, [("data", types.CPointer(view.item)), ("row", types.intp)])


register_model(Pack)(_pack_model)
register_model(View)(_view_model)


@intrinsic
def views(_: Any, record: Any) -> Any:
    """The same named tuple with a view in place of each contiguous array."""
    kinds = [
        View(Pack(LANES) if isinstance(kind.dtype, types.Record) else kind.dtype)
        if isinstance(kind, types.Array)
        else kind
        for kind in record
    ]
    result = types.BaseTuple.from_types(kinds, record.instance_class)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        fields = cgutils.unpack_tuple(builder, arguments[0])
        for i, kind in enumerate(kinds):
            if isinstance(kind, View):
                array = context.make_array(record[i])(context, builder, fields[i])
                view = context.make_helper(builder, kind)
                view.data = builder.bitcast(array.data, view.data.type)
                view.row = builder.extract_value(array.shape, record[i].ndim - 1)
                fields[i] = view._getvalue()
        return context.make_tuple(builder, result, fields)

    return result(record), build


def _narrowed(view: View, item: Any, parts: int) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        old, new = context.make_helper(builder, view, arguments[0]), context.make_helper(builder, View(item))
        new.data = builder.bitcast(old.data, new.data.type)
        new.row = builder.mul(old.row, old.row.type(parts))
        return new._getvalue()

    return View(item)(view), build


@intrinsic
def halves(_: Any, view: Any) -> Any:
    """A view of packs as one of half packs, of which twice as many fit in the registers."""
    return _narrowed(view, Pack(LANES // 2), 2)


@intrinsic
def numbers(_: Any, view: Any) -> Any:
    """A view of packs as one of numbers."""
    return _narrowed(view, types.float64, LANES)


def _address(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    view, index = context.make_helper(builder, kinds[0], arguments[0]), arguments[1]
    if isinstance(kinds[1], types.BaseTuple):
        row, column = cgutils.unpack_tuple(builder, index)
        index = builder.add(builder.mul(row, view.row), column)
    return builder.gep(view.data, [index], inbounds=True)


@typed_as(operator.getitem)
def _type_read(_: Any) -> Any:
    return lambda view, index: view.item if isinstance(view, View) else None


@typed_as(operator.setitem)
def _type_write(_: Any) -> Any:
    return lambda view, index, value: types.none if isinstance(view, View) else None


@lowered_as(operator.getitem, View, types.Any)
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature.args, arguments), align=8)


@lowered_as(operator.setitem, View, types.Any, types.Any)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = _converted(context, builder, arguments[2], signature.args[2], signature.args[0].item)
    builder.store(value, _address(context, builder, signature.args, arguments), align=8)
    return context.get_dummy_value()


def _shuffled(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _converted(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    """A number that meets a pack stands for a pack of copies of it."""
    if isinstance(kind, Pack):
        return value
    if not isinstance(wanted, Pack):
        return context.cast(builder, value, kind, wanted)
    number = context.cast(builder, value, kind, types.float64)
    single = builder.insert_element(ir.VectorType(DOUBLE, 1)(None), number, ir.IntType(32)(0))
    return _shuffled(builder, single, [0] * wanted.lanes)


def _pack_among(*kinds: Any) -> Pack | None:
    return next((kind for kind in kinds if isinstance(kind, Pack)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pack = _pack_among(*signature.args, signature.return_type)
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_converted(context, builder, value, kind, pack) for value, kind in pairs))

    return build


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _sum(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


for _functions, _emit in {
    (operator.add, operator.iadd): _sum,
    (operator.sub, operator.isub): lambda builder, a, b: builder.fsub(a, b, flags=["contract"]),
    (operator.mul, operator.imul): lambda builder, a, b: builder.fmul(a, b, flags=["contract"]),
    (max,): _larger,
    (min,): lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
}.items():
    for _function in _functions:
        typed_as(_function)(lambda _: lambda a, b: _pack_among(a, b))
        for _kinds in (Pack, Pack), (Pack, types.Float), (types.Float, Pack):
            lowered_as(_function, *_kinds)(_lanewise(_emit))


@intrinsic
def filled(_: Any, view: Any, number: Any) -> Any:
    """An item for this view with the number in every lane."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _converted(context, builder, arguments[1], number, view.item)

    return view.item(view, number), build


@intrinsic
def where_above(_: Any, pack: Any, level: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, pack: Any, level: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", pack, level), then, otherwise)

    return pack(pack, level, then, otherwise), _lanewise(emit)


@intrinsic
def any_above(_: Any, pack: Any, level: Any) -> Any:
    def emit(builder: Any, values: Any, level: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", values, level), ir.IntType(pack.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(pack, level), _lanewise(emit)


def _folded(join: Callable[..., Any], builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = (_shuffled(builder, vector, range(start, start + half)) for start in (0, half))
        vector = join(builder, low, high)
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic
def total(_: Any, pack: Any) -> Any:
    return types.float64(pack), _lanewise(partial(_folded, _sum))


@intrinsic
def largest(_: Any, pack: Any) -> Any:
    return types.float64(pack), _lanewise(partial(_folded, _larger))


@intrinsic
def add_to_exponent(_: Any, pack: Any, power: Any) -> Any:
    """pack * 2^n, where the integer n is held in the lowest bits of `power`."""

    def emit(builder: Any, values: Any, power: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), pack.lanes)
        shifted = builder.shl(builder.bitcast(power, integers), integers([52] * pack.lanes))
        return builder.bitcast(builder.add(builder.bitcast(values, integers), shifted), values.type)

    return pack(pack, power), _lanewise(emit)


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, pack: Any) -> Any:
    """Write a pack into a view of numbers, from this column on."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        index = context.make_tuple(builder, pair := types.UniTuple(types.intp, 2), arguments[1:3])
        address = _address(context, builder, (table, pair), (arguments[0], index))
        builder.store(arguments[3], builder.bitcast(address, arguments[3].type.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(table, types.intp, types.intp, pack), build
