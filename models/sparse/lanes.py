"""Vectors of 32 numbers for numba, which LLVM keeps in the registers of whatever CPU it compiles for.

A loop that numba vectorises by itself keeps a row's running result in memory. These keep it in registers.
numba's cache does not see an edit to this file: touch loops.py after one.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)

# Untyped, because a definition takes types, after numba's typing context, and a call takes values.
intrinsic: Any = extending.intrinsic


class Vector(types.Type):
    """The numba type of LANES values of float32 or int32."""

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        super().__init__(f"Vector({scalar})")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.scalar].get_value_type(), LANES))


def _call(builder: Any, name: str, vector: Any, result: Any, args: list[Any], **flags: Any) -> Any:
    """Call the LLVM intrinsic `name`, in which {} stands for the type of `vector`."""
    name = name.format(f"v{LANES}{vector.element.intrinsic_name}")
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **flags)


def _repeat(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), None)
    return builder.shuffle_vector(builder.insert_element(blank, value, _INT(0)), blank, _INTS(None))


def _locate(context: Any, builder: Any, array: Any, args: Any) -> tuple[Any, Any]:
    """The address of array[row, column], and the mask of the first `count` lanes."""
    value, row, column, count = args[:4]
    structure = context.make_array(array)(context, builder, value)
    address = cgutils.get_item_pointer(context, builder, array, structure, [row, column])
    pointer = context.get_value_type(Vector(array.dtype)).as_pointer()
    mask = builder.icmp_signed("<", _INTS(list(range(LANES))), _repeat(builder, count))
    return builder.bitcast(address, pointer), mask


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
    """array[row, column : column + count], padded with zeros. A row must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _locate(context, builder, array, args)
        vector = context.get_value_type(signature.return_type)
        return _call(
            builder, "llvm.masked.load.{}.p0", vector, vector, [address, _INT(4), mask, vector(None)]
        )

    return Vector(array.dtype)(array, types.intp, types.intp, types.int32), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """array[row, column : column + count] = vector[:count]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _locate(context, builder, array, args)
        operands = [args[4], address, _INT(4), mask]
        _call(builder, "llvm.masked.store.{}.p0", args[4].type, ir.VoidType(), operands)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, types.int32, vector), generate


@intrinsic
def repeat(typing: Any, value: Any) -> Any:
    """`value` in every lane."""
    return Vector(value)(value), lambda context, builder, signature, args: _repeat(builder, args[0])


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    """a · b."""
    return a(a, b), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.fmuladd.{}", args[0].type, args[0].type, list(args))

    return a(a, b, c), generate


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
