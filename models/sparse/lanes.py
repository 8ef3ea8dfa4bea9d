"""Vectors of a few numbers for numba, which LLVM keeps in the registers of whatever CPU it compiles for.

A loop that numba vectorises by itself keeps a row's running result in memory. These keep it in registers.
numba's cache does not see an edit to this file: touch the files of loops after one.
"""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from mscgl.models.compiling import kernel

_INT = ir.IntType(32)
_ARRAYS = {"index": "u4[::1]", "vector": "f4[::1]", "matrix": "f4[:,:]", "dense": "f4[:,::1]"}

# Untyped, because a definition takes types, after numba's typing context, and a call takes values.
intrinsic: Any = extending.intrinsic(prefer_literal=True)


def compiled(arguments: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Compile a loop for these kinds of argument at its first call, through numba's cache on disk."""
    signature = f"void({', '.join(_ARRAYS.get(name, name) for name in arguments.split())})"

    @cache
    def build(loop: Callable[..., None]) -> Any:
        # numba names symbols and cache files after the function, so two closures of it could swap their code.
        loop.__qualname__ += "".join(f"_{cell.cell_contents}" for cell in loop.__closure__ or ())
        return kernel(signature, error_model="numpy")(loop)

    return lambda loop: lambda *values: build(loop)(*values)


class Vector(types.Type):
    """The numba type of some values of float32 or int32. It has +, − and ×."""

    def __init__(self, scalar: Any, lanes: int) -> None:
        self.scalar, self.lanes = scalar, lanes
        super().__init__(f"Vector({scalar}, {lanes})")


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(
            manager, vector, ir.VectorType(manager[vector.scalar].get_value_type(), vector.lanes)
        )


def _arithmetic(function: Any, instruction: str) -> None:
    extending.type_callable(function)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    extending.lower_builtin(function, Vector, Vector)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args, flags=["contract"])
    )


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")


def _call(builder: Any, name: str, vector: Any, result: Any, args: list[Any], **flags: Any) -> Any:
    """Call the LLVM intrinsic `name`, in which {} stands for the type of `vector`."""
    name = name.format(f"v{vector.count}{vector.element.intrinsic_name}")
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **flags)


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.VectorType(value.type, lanes)(None)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT, lanes)(None))


def _address(context: Any, builder: Any, array: Any, value: Any, at: Any) -> Any:
    structure = context.make_array(array)(context, builder, value)
    return cgutils.get_item_pointer(context, builder, array, structure, [at, at.type(0)][: array.ndim])


def _locate(context: Any, builder: Any, array: Any, args: Any) -> tuple[Any, Any]:
    """The address of array[at], and the mask of the first `count` lanes."""
    value, at, count, vector = args
    address = _address(context, builder, array, value, at)
    lanes = vector.type.count
    mask = builder.icmp_signed(
        "<", ir.VectorType(_INT, lanes)([*range(lanes)]), _repeat(builder, count, lanes)
    )
    return builder.bitcast(address, vector.type.as_pointer()), mask


@intrinsic
def load(typing: Any, array: Any, at: Any, count: Any, padding: Any) -> Any:
    """`count` numbers from array[at] on, then the rest of `padding`. A matrix's row must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (address, mask), kind = _locate(context, builder, array, args), args[3].type
        return _call(builder, "llvm.masked.load.{}.p0", kind, kind, [address, _INT(4), mask, args[3]])

    return padding(array, types.intp, types.int32, padding), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """Write vector[:count] from array[at] on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _locate(context, builder, array, args)
        operands = [args[3], address, _INT(4), mask]
        _call(builder, "llvm.masked.store.{}.p0", args[3].type, ir.VoidType(), operands)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.int32, vector), generate


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """Start to bring a constant number of a row's numbers into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _address(context, builder, matrix, *args[:2])
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        unaligned = matrix.layout != "C"  # some columns of a wider matrix may reach into one more line
        for line in range(0, lanes.literal_value + unaligned, 16):
            builder.call(function, [builder.gep(start, [_INT(line)]), _INT(0), _INT(3), _INT(1)])
        return context.get_dummy_value()

    return types.none(matrix, types.intp, lanes), generate


@intrinsic
def repeat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in each of a constant number of lanes. Any float becomes float32, and any integer int32."""
    scalar, count = types.float32 if isinstance(value, types.Float) else types.int32, lanes.literal_value
    return Vector(scalar, count)(scalar, lanes), lambda _, builder, __, args: _repeat(builder, args[0], count)


@intrinsic
def where_greater(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a > b, and `no` in the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return yes(a, b, yes, no), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added as a tree."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        operands = [kind.element(-0.0), args[0]]
        return _call(
            builder, "llvm.vector.reduce.fadd.{}", kind, kind.element, operands, fastmath=["reassoc"]
        )

    return vector.scalar(vector), generate


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    """The largest of the lanes, none of which is NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        return _call(builder, "llvm.vector.reduce.fmax.{}", kind, kind.element, [*args], fastmath=["nnan"])

    return vector.scalar(vector), generate


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """eˣ for |x| < 87, to 3e-7: it is 2ⁿ·eʳ with a whole n and |r| ≤ ln(2)/2, and eʳ is a Taylor series."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, whole = args[0].type, ir.VectorType(_INT, vector.lanes)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            operands = [kind(each) if isinstance(each, float) else each for each in (a, b, c)]
            return _call(builder, "llvm.fmuladd.{}", kind, kind, operands)

        shift = (
            1.5 * 2**23 + 127
        )  # adding it rounds to a whole number, and leaves n's exponent in the low bits
        shifted = multiply_add(args[0], 1 / math.log(2), shift)
        n = builder.fsub(shifted, kind(shift))
        rest = multiply_add(n, 355 / 512 - math.log(2), multiply_add(n, -355 / 512, args[0]))
        series = 1 / math.factorial(6)
        for power in reversed(range(6)):
            series = multiply_add(series, rest, 1 / math.factorial(power))
        return builder.fmul(
            series, builder.bitcast(builder.shl(builder.bitcast(shifted, whole), whole(23)), kind)
        )

    return vector(vector), generate
