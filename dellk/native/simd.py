"""Vectors of float32 for Numba routines. LLVM maps them to the registers of any processor.

`+`, `-`, `*` and `/` work on vectors, and a scalar operand is repeated across the lanes. Loads and stores take an array
and an index tuple. They check its type when they are compiled, and never its bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic, models, overload, register_model

from dellk.native.target import LANES, TILE_LANES, TILE_ROWS

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    dtype, element = types.float32, _FLOAT

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


class Tags(types.Type):
    """What `load` gives from an int32 array: lanes that can be moved and stored, but have no arithmetic."""

    dtype, element = types.int32, _INT

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Tags{lanes}")


@register_model(Vector)
@register_model(Tags)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector | Tags) -> None:
        super().__init__(manager, kind, ir.VectorType(kind.element, kind.lanes))


def _require(array: Any, index: Any, dtype: Any) -> None:
    """Anything else would be read or written as if it were consecutive values of `dtype`."""
    if not (isinstance(array, types.Array) and array.dtype == dtype and array.layout == "C"):
        raise TypingError(f"this vector operation needs a C-contiguous array of {dtype}, not {array}")
    if not (isinstance(index, types.BaseTuple) and len(index) == array.ndim):
        raise TypingError(f"this vector operation needs a tuple of {array.ndim} indices, not {index}")


def _indices(context: Any, builder: Any, index_type: Any, index: Any) -> list[Any]:
    parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    return [context.cast(builder, value, kind, types.intp) for value, kind in parts]


def _address(context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, _indices(context, builder, index_type, index))


def _tile_addresses(context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any) -> list[Any]:
    """Of `array[row + r, column]` for each row r of a tile."""
    view = context.make_array(array_type)(context, builder, array)
    row, column = _indices(context, builder, index_type, index)
    addresses = []
    for down in range(TILE_ROWS):
        first = [builder.add(row, row.type(down)), row.type(0)]
        # Wrapping hides the rows' spacing from LLVM, which then keeps a pointer for each instead of recomputing them.
        start = cgutils.get_item_pointer(context, builder, array_type, view, first, wraparound=True)
        addresses.append(builder.gep(start, [column]))
    return addresses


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
        vector_type = context.get_value_type(signature.return_type)
        return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=4)

    @intrinsic
    def load_vector(_: Any, array: Any, index: Any) -> Any:
        kind = Tags(lanes) if getattr(array, "dtype", None) == Tags.dtype else Vector(lanes)
        _require(array, index, kind.dtype)
        return kind(array, index), generate

    return load_vector


load, load_tile = _loader(LANES), _loader(TILE_LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _store(builder, values[2], _address(context, builder, array, values[0], index, values[1]))
        return context.get_dummy_value()

    _require(array, index, vector.dtype)
    return types.none(array, index, vector), generate


@intrinsic
def start_tile(_: Any, vector: Any) -> Any:
    """A tile: TILE_ROWS vectors that stay in registers, each starting as `vector`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, [values[0]] * TILE_ROWS)

    return types.UniTuple(vector, TILE_ROWS)(vector), generate


@intrinsic
def add_to_tile(_: Any, tile: Any, vector: Any, array: Any, index: Any) -> Any:
    """The tile with `vector * array[row + r, column]` added to each row r, where `index` is (row, column)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = []
        addresses = _tile_addresses(context, builder, array, values[2], index, values[3])
        for total, address in zip(cgutils.unpack_tuple(builder, values[0]), addresses, strict=True):
            product = builder.fmul(values[1], _repeat(builder, builder.load(address), vector.lanes), flags=["contract"])
            sums.append(builder.fadd(total, product, flags=["contract"]))
        return context.make_tuple(builder, tile, sums)

    _require(array, index, Vector.dtype)
    return tile(tile, vector, array, index), generate


@intrinsic
def store_tile(_: Any, array: Any, index: Any, tile: Any) -> Any:
    """Store each row r of the tile at `array[row + r, column]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _tile_addresses(context, builder, array, values[0], index, values[1])
        for vector, address in zip(cgutils.unpack_tuple(builder, values[2]), addresses, strict=True):
            _store(builder, vector, address)
        return context.get_dummy_value()

    _require(array, index, tile.dtype.dtype)
    return types.none(array, index, tile), generate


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
    """e to the power of each lane, within 1e-5 relatively. Lanes below -80 count as -80."""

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
    if LANES == 16:  # one instruction under AVX-512; LLVM spells it out for any other processor
        signature = ir.FunctionType(vector.type, [vector.type, mask.type, vector.type])
        compress = cgutils.get_or_insert_function(builder.module, signature, "llvm.experimental.vector.compress.v16i32")
        return builder.call(compress, [vector, mask, vector])
    # A table holds, for each of the 2**LANES masks, the order of lanes that puts its chosen ones first.
    selected = np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1
    orders = np.argsort(-selected, axis=1, kind="stable").astype(np.int32)
    table = builder.bitcast(context.insert_const_bytes(builder.module, orders.tobytes()), vector.type.as_pointer())
    order, result = builder.load(builder.gep(table, [_mask_bits(builder, mask)]), align=1), vector
    order = builder.and_(order, order.type([LANES - 1] * LANES))  # changes nothing, but keeps the load in one piece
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

    _require(values_out, index, vector.dtype)
    _require(tags_out, index, tags.dtype)
    return types.int64(floor, vector, tags, values_out, tags_out, index), generate
