"""Sixteen floats as one numba value, so that a kernel reads like scalar code and compiles to SIMD on any CPU.

LLVM's vectoriser gives up on loops with masks and exponentials. Explicit vectors leave it nothing to decide: it only
splits them to the width of the machine. Arithmetic and `<`, `>=` work between lanes, and with plain numbers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16

Lanes = Any
"""For annotations; the values exist only in compiled code."""


_FLOATS, _INTS, _BITS = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(1)))
_FAST = ("contract", "nsz", "arcp", "reassoc")


def _share_threads() -> None:
    """numba takes torch's thread count. They share OpenMP, whose count numba would otherwise overwrite as it starts."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)


_share_threads()


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and keep the machine code on disk."""
    return njit(cache=True, nogil=True, fastmath=set(_FAST), error_model="numpy")(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For whatever a kernel calls. Left separate, it would round one way when new and another when cached."""
    return njit(cache=True, forceinline=True, fastmath=set(_FAST), error_model="numpy")(function)


def threaded[F: Callable[..., Any]](function: F) -> F:
    """As `compiled`, with `prange` loops shared among the cores."""
    return njit(cache=True, nogil=True, parallel=True, fastmath=set(_FAST), error_model="numpy")(function)


def by_type(cases: dict[type, Any]) -> Callable[..., Any]:
    """One function for compiled code, made of `inlined` ones, each for a class of named tuple as first argument."""

    def function(*arguments: Any) -> Any:
        return cases[type(arguments[0])](*arguments)

    options = {"forceinline": True, "fastmath": set(_FAST), "error_model": "numpy"}
    overload(function, jit_options=options, strict=False)(lambda first, *_: cases[first.instance_class].py_func)
    return function


class _Vector(types.Type):
    pass


_lanes, _flags = _Vector("lanes"), _Vector("flags")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _lanes else _BITS)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _Vector):
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _INTS.element(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, arguments, fastmath=_FAST)


def _lanewise(result: Any, kinds: tuple, emit: Callable[..., Any]) -> tuple:
    """An intrinsic's signature and code, given how to `emit` it from broadcast arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(
            builder, *(_broadcast(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        )

    return result(*kinds), generate


def _define(symbols: tuple, result: _Vector, emit: Callable[..., Any]) -> None:
    operation = intrinsic(lambda _, a, b: _lanewise(result, (a, b), emit))
    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if _lanes in (a, b) else None)


_define((operator.add, operator.iadd), _lanes, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define((operator.sub, operator.isub), _lanes, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define((operator.mul,), _lanes, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define((operator.truediv,), _lanes, lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))
_define((operator.lt,), _flags, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define((operator.ge,), _flags, lambda builder, a, b: builder.fcmp_ordered(">=", a, b))


@intrinsic
def filled(_: Any, value: Any) -> tuple:
    return _lanewise(_lanes, (value,), lambda builder, lanes: lanes)


@intrinsic
def ramp(_: Any) -> tuple:
    """0, 1, ... 15."""
    return _lanewise(_lanes, (), lambda builder: _FLOATS([float(lane) for lane in range(WIDTH)]))


@intrinsic
def where(_: Any, flags: Any, yes: Any, no: Any) -> tuple:
    return _lanewise(_lanes, (flags, yes, no), lambda builder, *values: builder.select(*values))


@intrinsic
def total(_: Any, lanes: Any) -> tuple:
    scalar = _FLOATS.element
    return _lanewise(types.float32, (lanes,), lambda b, value: _call(b, "vector.reduce.fadd", scalar, scalar(0), value))


@intrinsic
def _split_power(_: Any, exponent: Any) -> tuple:
    """2^n and x - n, for the whole number n nearest to x."""

    def emit(builder: Any, x: Any) -> Any:
        nearest = _call(builder, "rint", _FLOATS, x)
        biased = builder.add(builder.fptosi(nearest, _INTS), _INTS([127] * WIDTH))
        power = builder.bitcast(builder.shl(biased, _INTS([23] * WIDTH)), _FLOATS)
        return cgutils.pack_array(builder, [power, builder.fsub(x, nearest)])

    return _lanewise(types.UniTuple(_lanes, 2), (exponent,), emit)


@inlined
def exp(x: Lanes) -> Lanes:
    """For x of at most 80, to a relative 4e-6; never less than exp(-30), which keeps clear of slow subnormals."""
    power, rest = _split_power(where(x < -30.0, -30.0, x) * (1 / math.log(2)))
    r = rest * math.log(2)
    return power * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120))))))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    index = [context.cast(builder, value, index_kind, types.intp) for value, index_kind in pairs]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, index), _FLOATS.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> tuple | None:
    """The sixteen values that start at `index`, a tuple. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return (_lanes(array, index), generate) if _holds_lanes(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> tuple | None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, index, lanes), generate) if _holds_lanes(array) else None
