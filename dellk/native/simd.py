"""Vectors of float32 for Numba routines. LLVM maps them to the registers of any processor.

`+`, `-`, `*` and `/` work on vectors, and a scalar operand is repeated across the lanes. Loads and stores take an array
and an index tuple, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from dellk.native.target import HAS_AVX512, LANES, TILE_LANES

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any) -> Any:
    parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices)


def _store(builder: Any, vector: Any, address: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, lanes)(None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if isinstance(kind, Vector):
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float32), lanes)


def _slice(builder: Any, vector: Any, start: int, lanes: int) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, lanes)(list(range(start, start + lanes))))


def _loader(lanes: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args[0], values[0], signature.args[1], values[1])
        return builder.load(builder.bitcast(address, ir.VectorType(_FLOAT, lanes).as_pointer()), align=4)

    @intrinsic
    def load_vector(_: Any, array: Any, index: Any) -> Any:
        return Vector(lanes)(array, index), generate

    return load_vector


load, load_tile = _loader(LANES), _loader(TILE_LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _store(builder, values[2], _address(context, builder, array, values[0], index, values[1]))
        return context.get_dummy_value()

    return types.none(array, index, vector), generate


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], scalar, LANES)

    return Vector(LANES)(scalar), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, value, kind, vector.lanes) for value, kind in pairs))

        return vector(left, right), generate

    return apply


def _define_operator(operations: tuple[Any, ...], instruction: str) -> None:
    # "contract" lets a product and a sum become one fused instruction.
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (must match the lambda)
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for operation in operations:
        overload(operation, jit_options={"_nrt": False})(choose)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


maximum = _lanewise(_larger)


def _reduction(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) > 0:
            vector = emit(builder, _slice(builder, vector, 0, half), _slice(builder, vector, half, half))
        return builder.extract_element(vector, _INT(0))

    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        return types.float32(vector), generate

    return reduce


largest_lane = _reduction(_larger)
lane_sum = _reduction(lambda builder, left, right: builder.fadd(left, right))


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e to the power of each lane, within 4e-6 relatively. Lanes below -80 count as -80."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, ints, fused = values[0].type, ir.VectorType(_INT, vector.lanes), ["contract"]

        def constant(value: float) -> Any:
            return floats([float(np.float32(value))] * vector.lanes)

        power = builder.fmul(_larger(builder, values[0], constant(-80)), constant(np.log2(np.e)))
        # Adding 1.5 * 2**23 rounds to a whole number and leaves it in the low bits.
        shifted = builder.fadd(power, constant(1.5 * 2**23))
        fraction = builder.fsub(power, builder.fsub(shifted, constant(1.5 * 2**23)))
        fit = np.polynomial.Chebyshev.interpolate(np.exp2, 4, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial)
        result = constant(fit.coef[-1])
        for coefficient in fit.coef[-2::-1]:
            result = builder.fadd(builder.fmul(result, fraction, flags=fused), constant(coefficient), flags=fused)
        exponent = builder.shl(builder.bitcast(shifted, ints), ints([23] * vector.lanes))
        return builder.bitcast(builder.add(builder.bitcast(result, ints), exponent), floats)

    return vector(vector), generate


def _reaching(context: Any, builder: Any, floor_type: Any, floor: Any, vector: Any) -> Any:
    return builder.fcmp_ordered(">=", vector, _as_vector(context, builder, floor, floor_type, LANES))


def _mask_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def first_at_least(_: Any, floor: Any, vector: Any) -> Any:
    """The first lane that reaches `floor`, or 64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(_mask_bits(builder, _reaching(context, builder, floor, *values)), cgutils.false_bit)

    return types.int64(floor, vector), generate


def _front_loaded(context: Any, builder: Any, vector: Any, mask: Any) -> Any:
    """The lanes of an int32 vector that the mask selects, moved to the front."""
    if HAS_AVX512:
        signature = ir.FunctionType(vector.type, [vector.type, vector.type, mask.type])
        compress = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx512.mask.compress.v16i32")
        return builder.call(compress, [vector, vector, mask])
    selected = np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1
    orders = np.argsort(-selected, axis=1, kind="stable").astype(np.int32)
    table = builder.bitcast(context.insert_const_bytes(builder.module, orders.tobytes()), vector.type.as_pointer())
    order, result = builder.load(builder.gep(table, [_mask_bits(builder, mask)]), align=1), vector
    for lane in map(_INT, range(LANES)):  # LLVM turns this into one permute
        moved = builder.extract_element(vector, builder.extract_element(order, lane))
        result = builder.insert_element(result, moved, lane)
    return result


@intrinsic
def append_at_least(_: Any, floor: Any, vector: Any, tags: Any, values_out: Any, tags_out: Any, index: Any) -> Any:
    """Store the lanes that reach `floor` side by side at `index`, with their int32 tags, and return their number.

    It has no branch, and may overwrite a whole vector from `index` on. `tags` is a `load` from an int32 array.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = _reaching(context, builder, floor, values[0], values[1])
        for source, out in ((1, 3), (2, 4)):
            packed = _front_loaded(context, builder, builder.bitcast(values[source], ir.VectorType(_INT, LANES)), mask)
            _store(builder, packed, _address(context, builder, signature.args[out], values[out], index, values[5]))
        return builder.ctpop(_mask_bits(builder, mask))

    return types.int64(floor, vector, tags, values_out, tags_out, index), generate
