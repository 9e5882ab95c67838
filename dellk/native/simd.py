"""Vectors of float32 for Numba routines. LLVM maps them to the registers of any processor.

`+`, `-`, `*` and `/` work on vectors, and a scalar operand is repeated across the lanes. Loads and stores take an array
and an index tuple. They check its type when they are compiled, and never its bounds.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic, models, overload, register_model

from dellk.native.target import LANES, TILE_LANES, TILE_ROWS

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
PICKED_ROWS = 8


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
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector | Tags) -> None:
        super().__init__(manager, kind, ir.VectorType(kind.element, kind.lanes))


def require(array: Any, index: Any, dtype: Any) -> None:
    """Anything else would be read or written as if it were consecutive values of `dtype`."""
    if not (isinstance(array, types.Array) and array.dtype == dtype and array.layout == "C"):
        raise TypingError(f"this vector operation needs a C-contiguous array of {dtype}, not {array}")
    if not (isinstance(index, types.BaseTuple) and len(index) == array.ndim):
        raise TypingError(f"this vector operation needs a tuple of {array.ndim} indices, not {index}")


def _indices(context: Any, builder: Any, index_type: Any, index: Any) -> list[Any]:
    parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    return [context.cast(builder, value, kind, types.intp) for value, kind in parts]


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, _indices(context, builder, index_type, index))


def tile_addresses(context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any) -> list[Any]:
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


def store_at(builder: Any, vector: Any, address: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def load_from(builder: Any, address: Any, vector_type: Any) -> Any:
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=1)


def shuffled(builder: Any, left: Any, right: Any, order: Sequence[int]) -> Any:
    """The lanes of both vectors, end to end, that `order` picks."""
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, len(order))(list(order)))


def call_llvm(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Call one of LLVM's intrinsics."""
    kind = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, _INT(0))
    return shuffled(builder, vector, vector, [0] * lanes)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if hasattr(kind, "lanes"):
        return value
    return repeat(builder, context.cast(builder, value, kind, types.float32), lanes)


def part_of(builder: Any, vector: Any, start: int, lanes: int) -> Any:
    return shuffled(builder, vector, vector, range(start, start + lanes))


def joined(builder: Any, parts: list[Any]) -> Any:
    """Vectors end to end. Their number is a power of two."""
    while len(parts) > 1:
        pairs = itertools.batched(parts, 2, strict=True)
        parts = [shuffled(builder, left, right, range(2 * left.type.count)) for left, right in pairs]
    return parts[0]


def loader(lanes: int, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, signature.args[0], values[0], signature.args[1], values[1])
        return load_from(builder, address, context.get_value_type(signature.return_type))

    @intrinsic
    def load_vector(_: Any, array: Any, index: Any) -> Any:
        kind = next((kind for kind in kinds if kind.dtype == getattr(array, "dtype", None)), kinds[0])(lanes)
        require(array, index, kind.dtype)
        return kind(array, index), generate

    return load_vector


load = loader(LANES, Vector, Tags)
load_tile = loader(TILE_LANES, Vector, Tags)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        store_at(builder, values[2], address_of(context, builder, array, values[0], index, values[1]))

    require(array, index, vector.dtype)
    return types.none(array, index, vector), generate


@intrinsic
def transpose_windows(_: Any, values: Any, start: Any, shift: Any, last: Any, out: Any, row: Any) -> Any:
    """`out[row + k, lane] = values[start + min(lane, last) * shift + k]` for each k below LANES."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = (context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 4))
        start, shift, last, row = (arguments[at] for at in (1, 2, 3, 5))
        vectors = []
        for lane in map(last.type, range(LANES)):
            window = builder.select(builder.icmp_signed("<", lane, last), lane, last)
            first = builder.gep(source.data, [builder.add(start, builder.mul(window, shift))])
            vectors.append(load_from(builder, first, ir.VectorType(_FLOAT, LANES)))
        half = LANES // 2
        zips = [[side + at + k for k in range(half) for side in (0, LANES)] for at in (0, half)]
        for _ in range(half.bit_length()):  # to zip the two halves log2(LANES) times is to transpose
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [shuffled(builder, left, right, order) for left, right in pairs for order in zips]
        for k, vector in enumerate(vectors):
            place = [builder.add(row, row.type(k)), row.type(0)]
            store_at(builder, vector, cgutils.get_item_pointer(context, builder, out, target, place))

    require(values, types.UniTuple(types.int64, 1), Vector.dtype)
    require(out, types.UniTuple(types.int64, 2), Vector.dtype)
    return types.none(values, types.int64, types.int64, types.int64, out, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring a value's cache line in."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(address_of(context, builder, array, values[0], index, values[1]), cgutils.voidptr_t)
        # To read, into the second level, as data.
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.none(array, index), generate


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
        addresses = tile_addresses(context, builder, array, values[2], index, values[3])
        for total, address in zip(cgutils.unpack_tuple(builder, values[0]), addresses, strict=True):
            product = builder.fmul(values[1], repeat(builder, builder.load(address), vector.lanes), flags=["contract"])
            sums.append(builder.fadd(total, product, flags=["contract"]))
        return context.make_tuple(builder, tile, sums)

    require(array, index, Vector.dtype)
    return tile(tile, vector, array, index), generate


@intrinsic
def store_tile(_: Any, array: Any, index: Any, tile: Any) -> Any:
    """Store each row r of the tile at `array[row + r, column]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = tile_addresses(context, builder, array, values[0], index, values[1])
        for vector, address in zip(cgutils.unpack_tuple(builder, values[2]), addresses, strict=True):
            store_at(builder, vector, address)

    require(array, index, tile.dtype.dtype)
    return types.none(array, index, tile), generate


def _fold(builder: Any, left: Any, right: Any, group: int) -> Any:
    """Add neighbouring runs of `group` lanes. Within each 2 * group lanes, or 4 at least, `left`'s sums come first."""
    lanes, block = left.type.count, max(2 * group, 4)
    firsts = [
        side + start + lane
        for start in range(0, lanes, block)
        for side in (0, lanes)
        for lane in range(block)
        if lane // group % 2 == 0
    ]
    seconds = [lane + group for lane in firsts]
    return builder.fadd(shuffled(builder, left, right, firsts), shuffled(builder, left, right, seconds))


@intrinsic
def picked_products(_: Any, matrix: Any, picks: Any, index: Any, rows: Any) -> Any:
    """`matrix[picks[row, column + k]] @ rows[row]` for each k below PICKED_ROWS, where `index` is (row, column).

    The matrix's width is a whole number of vectors, and `rows` is at least as wide.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, size = ir.VectorType(_FLOAT, LANES), context.get_value_type(types.intp)
        table, frames = (context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 3))
        width, row = builder.extract_value(table.shape, 1), _indices(context, builder, index, values[2])[0]
        frame = cgutils.get_item_pointer(context, builder, rows, frames, [row, size(0)])
        first = address_of(context, builder, picks, values[1], index, values[2])
        chosen = [builder.zext(builder.load(builder.gep(first, [size(k)])), size) for k in range(PICKED_ROWS)]
        starts = [builder.gep(table.data, [builder.mul(pick, width)]) for pick in chosen]

        def read(start: Any, column: Any) -> Any:
            return load_from(builder, builder.gep(start, [column]), vector)

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in starts]
        with cgutils.for_range_slice(builder, size(0), width, size(LANES)) as (column, _):
            for total, start in zip(sums, starts, strict=True):
                product = builder.fmul(read(start, column), read(frame, column), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        folded = [builder.load(total) for total in sums]
        for group in (1, 1, 4):  # eight vectors become one, whose lanes k and k + 8 hold the parts of sum k
            folded = [_fold(builder, *pair, group) for pair in itertools.batched(folded, 2, strict=True)]
        return functools.reduce(builder.fadd, (part_of(builder, folded[0], at, 8) for at in range(0, LANES, 8)))

    for array, dtype in ((matrix, Vector.dtype), (picks, Tags.dtype), (rows, Vector.dtype)):
        require(array, index, dtype)
    return Vector(PICKED_ROWS)(matrix, picks, index, rows), generate


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], scalar, LANES)

    return Vector(LANES)(scalar), generate


def lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = left if hasattr(left, "lanes") else right

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, value, kind, vector.lanes) for value, kind in pairs))

        return vector(left, right), generate

    return apply


def _define_operator(operations: tuple[Any, ...], instruction: str) -> None:
    # "contract" lets a product and a sum become one fused instruction.
    apply = lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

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


maximum = lanewise(_larger)


def _reduction(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) > 0:
            vector = emit(builder, part_of(builder, vector, 0, half), part_of(builder, vector, half, half))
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
        floats, ints = values[0].type, ir.VectorType(_INT, vector.lanes)
        constant = functools.partial(_constant, floats)
        power = builder.fmul(_larger(builder, values[0], constant(-80)), constant(np.log2(np.e)))
        # Adding 1.5 * 2**23 rounds to a whole number and leaves it in the low bits.
        shifted = builder.fadd(power, constant(1.5 * 2**23))
        fraction = builder.fsub(power, builder.fsub(shifted, constant(1.5 * 2**23)))
        result = _polynomial(builder, fraction, np.exp2, 4, [-0.5, 0.5])
        exponent = builder.shl(builder.bitcast(shifted, ints), ints(23))
        return builder.bitcast(builder.add(builder.bitcast(result, ints), exponent), floats)

    return vector(vector), generate


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """The natural logarithm of lanes that are positive and not subnormal, within 3e-6 and float32's rounding."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, ints = values[0].type, ir.VectorType(_INT, vector.lanes)
        bits = builder.bitcast(values[0], ints)
        one = ints(127 << 23)
        exponent = builder.sitofp(builder.ashr(builder.sub(bits, one), ints(23)), floats)
        mantissa_bits = builder.and_(bits, ints((1 << 23) - 1))
        mantissa = builder.bitcast(builder.or_(mantissa_bits, one), floats)
        fraction = _polynomial(builder, builder.fsub(mantissa, _constant(floats, 1)), np.log1p, 6, [0, 1])
        return builder.fadd(builder.fmul(exponent, _constant(floats, np.log(2))), fraction)

    return vector(vector), generate


def _constant(floats: Any, value: float) -> Any:
    return floats(float(np.float32(value)))


def _polynomial(builder: Any, vector: Any, function: np.ufunc, degree: int, domain: list[float]) -> Any:
    """A Chebyshev approximation of the function."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, domain).convert(kind=np.polynomial.Polynomial)
    result = _constant(vector.type, fit.coef[-1])
    for coefficient in fit.coef[-2::-1]:
        product = builder.fmul(result, vector, flags=["contract"])
        result = builder.fadd(product, _constant(vector.type, coefficient), flags=["contract"])
    return result


def _reaching(context: Any, builder: Any, floor_type: Any, floor: Any, vector: Any) -> Any:
    return builder.fcmp_ordered(">=", vector, _as_vector(context, builder, floor, floor_type, LANES))


@intrinsic
def where_below(_: Any, vector: Any, floor: Any, chosen: Any) -> Any:
    """`chosen` in the lanes where `vector` is below `floor`, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(_reaching(context, builder, floor, values[1], values[0]), values[2].type(None), values[2])

    return chosen(vector, floor, chosen), generate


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
        return call_llvm(builder, "llvm.experimental.vector.compress.v16i32", vector.type, vector, mask, vector)
    # A table holds, for each of the 2**LANES masks, the order of lanes that puts its chosen ones first.
    selected = np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1
    orders = np.argsort(-selected, axis=1, kind="stable").astype(np.int32)
    table = builder.bitcast(context.insert_const_bytes(builder.module, orders.tobytes()), vector.type.as_pointer())
    order = builder.load(builder.gep(table, [_mask_bits(builder, mask)]), align=1)
    result = vector
    order = builder.and_(order, order.type(LANES - 1))  # changes nothing, but keeps the load in one piece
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
            store_at(builder, packed, address_of(context, builder, signature.args[out], values[out], index, values[5]))
        return builder.ctpop(_mask_bits(builder, mask))

    require(values_out, index, vector.dtype)
    require(tags_out, index, tags.dtype)
    return types.int64(floor, vector, tags, values_out, tags_out, index), generate
