"""Sixteen float32 values that a kernel handles as one.

Numba unrolls a loop this short before it can vectorise it, so the vector is spelt out. `+ - * /` work lane by lane,
also with a number on either side, as do `lesser` and `greater`, and `equal` and `above`, which give 1 or 0.
LLVM splits the vector to fit the processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from napari_spacetime.core.jit import intrinsic

LANES = 16
Lanes = Any

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ("contract", "reassoc", "nsz", "arcp")


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_lanes = _Lanes()


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if (signature.args[0].dtype, signature.args[0].layout) != (types.float32, "C"):
        raise TypeError(f"Lanes lie in C-ordered float32 arrays, not in {signature.args[0]}.")
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _VECTOR.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def load(typing: Any, array: Any, at: Any) -> tuple[Any, Any]:
    """The lanes from flat position `at` of a C-ordered float32 array. Nothing checks the bounds."""
    return _lanes(array, types.intp), lambda c, builder, *call: builder.load(_address(c, builder, *call), align=4)


@intrinsic
def load_halves(typing: Any, array: Any, at: Any, step: Any) -> tuple[Any, Any]:
    """Eight values from `at` and eight from `at + step`: two rows of a patch."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half = ir.VectorType(ir.FloatType(), LANES // 2).as_pointer()
        places = (
            _address(context, builder, signature, (values[0], at)) for at in (values[1], builder.add(*values[1:]))
        )
        halves = (builder.load(builder.bitcast(place, half), align=4) for place in places)
        return builder.shuffle_vector(*halves, ir.VectorType(ir.IntType(32), LANES)(list(range(LANES))))

    return _lanes(array, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> tuple[Any, Any]:
    """The opposite of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def total(typing: Any, value: Any) -> tuple[Any, Any]:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add, [ir.FloatType()(0), values[0]], fastmath=_FLAGS)

    return types.float32(_lanes), generate


def _define(symbol: Callable[..., Any], build: Callable[[Any, Any, Any], Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *(_spread(context, builder, *side) for side in zip(values, signature.args, strict=True)))

    def typer(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    type_callable(symbol)(lambda context: typer)
    for sides in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(symbol, *sides)(generate)


def _operation(build: Callable[[Any, Any, Any], Any]) -> Callable[[Lanes, Lanes], Lanes]:
    def symbol(left: Lanes, right: Lanes) -> Lanes:
        raise TypeError("Lanes exist only inside kernels.")

    _define(symbol, build)
    return symbol


_define(operator.add, lambda code, a, b: code.fadd(a, b, flags=_FLAGS))
_define(operator.sub, lambda code, a, b: code.fsub(a, b, flags=_FLAGS))
_define(operator.mul, lambda code, a, b: code.fmul(a, b, flags=_FLAGS))
_define(operator.truediv, lambda code, a, b: code.fdiv(a, b, flags=_FLAGS))
lesser = _operation(lambda code, a, b: code.select(code.fcmp_ordered("<", a, b), a, b))
greater = _operation(lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))
equal = _operation(lambda code, a, b: code.uitofp(code.fcmp_ordered("==", a, b), _VECTOR))
above = _operation(lambda code, a, b: code.uitofp(code.fcmp_ordered(">", a, b), _VECTOR))


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no lanes at a multiple of 16 straddle two."""
    values = np.zeros(math.prod(shape) + LANES, np.float32)
    return values[-(values.ctypes.data // 4) % LANES :][: math.prod(shape)].reshape(shape)
