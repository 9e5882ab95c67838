"""Vectors of int16 for Numba routines, and products of bytes that do four times the work of float32 ones.

A word tile has twice the lanes of a float32 tile in the same registers. Sums wrap around, and every processor gives
the same ones.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_model

from dellk.native import machine, simd
from dellk.native.target import LANES, WORD_TILE_LANES

_WORD = ir.IntType(16)
_EIGHT_WORDS = ir.VectorType(_WORD, 8)
_INSTRUCTIONS = {16: ("+avx2", "llvm.x86.avx2.pmadd.ub.sw"), 32: ("+avx512bw", "llvm.x86.avx512.pmaddubs.w.512")}


class Words(types.Type):
    dtype, element = types.int16, _WORD

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Words{lanes}")


register_model(Words)(simd.LanesModel)
load_words = simd.loader(WORD_TILE_LANES, Words)
larger_words = simd.lanewise(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))


def _read(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    """Of an intrinsic whose first arguments are an int16 array and an index."""
    array, index = signature.args[:2]
    simd.require(array, index, Words.dtype)
    address = simd.address_of(context, builder, array, values[0], index, values[1])
    return simd.load_from(builder, address, ir.VectorType(_WORD, lanes))


@intrinsic
def load_as_floats(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(_read(context, builder, signature, values, LANES), ir.VectorType(ir.FloatType(), LANES))

    return simd.Vector(LANES)(array, index), generate


@intrinsic
def bits_above(_: Any, array: Any, index: Any, floor: Any) -> Any:
    """A bit for each of the 64 words from `index` on, set if the word exceeds `floor`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floors = simd.repeat(builder, context.cast(builder, values[2], floor, Words.dtype), 64)
        above = builder.icmp_signed(">", _read(context, builder, signature, values, 64), floors)
        return builder.bitcast(above, ir.IntType(64))

    return types.int64(array, index, floor), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Its place, or 64."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def largest_word(_: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return simd.call_llvm(builder, f"llvm.vector.reduce.smax.v{words.lanes}i16", _WORD, *values)

    return types.int16(words), generate


@intrinsic
def store_byte_pairs(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The lowest bytes of each two neighbouring floats, twice over in an int32, as `add_byte_products` takes them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        octets = builder.bitcast(values[2], ir.VectorType(ir.IntType(8), 4 * LANES))
        order = [8 * pair + at for pair in range(LANES // 2) for at in (0, 4, 0, 4)]
        pairs = simd.shuffled(builder, octets, octets, order)
        simd.store_at(builder, pairs, simd.address_of(context, builder, array, values[0], index, values[1]))

    simd.require(array, index, types.int32)
    return types.none(array, index, simd.Vector(LANES)), generate


def _interleaved(builder: Any, left: Any, right: Any, run: int, half: int) -> Any:
    """Within each eight words, runs from the same half of `left` and of `right`, in turn."""
    order = [
        side + eight + 4 * half + start + lane
        for eight in (0, 8)
        for start in range(0, 4, run)
        for side in (0, 16)
        for lane in range(run)
    ]
    return simd.shuffled(builder, left, right, order)


@intrinsic
def transpose_picked(_: Any, matrix: Any, picks: Any, first: Any, column: Any, out: Any, index: Any) -> Any:
    """`out[tile, column + c, lane + k] = matrix[picks[first + k], column + c]` for 16 k and 8 c, at (tile, lane)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(argument: int, *indices: Any) -> Any:
            kind = signature.args[argument]
            view = context.make_array(kind)(context, builder, values[argument])
            return cgutils.get_item_pointer(context, builder, kind, view, list(indices))

        start, left, (tile, lane) = values[2], values[3], cgutils.unpack_tuple(builder, values[5])
        rows = []
        for k in range(16):
            row = builder.zext(builder.load(address(1, builder.add(start, start.type(k)))), start.type)
            rows.append(simd.load_from(builder, address(0, row, left), _EIGHT_WORDS))
        vectors = [simd.joined(builder, [rows[k], rows[k + 8]]) for k in range(8)]
        for run in (1, 2, 4):
            pairs = [(k, k + run) for k in range(8) if not k & run]
            vectors = [_interleaved(builder, vectors[a], vectors[b], run, half) for a, b in pairs for half in (0, 1)]
        for c, vector in enumerate(vectors):
            simd.store_at(builder, vector, address(4, tile, builder.add(left, left.type(c)), lane))

    for array, axes, dtype in ((matrix, 2, Words.dtype), (picks, 1, types.int32), (out, 3, Words.dtype)):
        simd.require(array, types.UniTuple(types.int64, axes), dtype)
    return types.none(matrix, picks, types.int64, types.int64, out, types.UniTuple(types.int64, 2)), generate


def _instruction(context: Any) -> str | None:
    """x86's own product of bytes. Numba makes code for its processor before dellk does, so both must have it."""
    feature, name = _INSTRUCTIONS[2 * LANES]
    in_numba = feature in context.codegen().magic_tuple()[2].split(",")
    return name if in_numba and machine.word_lanes() >= 2 * LANES else None


def _pair_products(builder: Any, instruction: str | None, unsigned: Any, signed: Any) -> Any:
    """In each word, the product of the low bytes plus that of the high bytes."""
    words = signed.type
    if instruction:
        octets = ir.VectorType(ir.IntType(8), 2 * words.count)
        return simd.call_llvm(
            builder, instruction, words, builder.bitcast(unsigned, octets), builder.bitcast(signed, octets)
        )
    eight = words(8)
    low_unsigned = builder.lshr(builder.shl(unsigned, eight), eight)
    low_signed = builder.ashr(builder.shl(signed, eight), eight)
    high_product = builder.mul(builder.lshr(unsigned, eight), builder.ashr(signed, eight))
    return builder.add(builder.mul(low_unsigned, low_signed), high_product)


@intrinsic
def add_byte_products(_: Any, tile: Any, words: Any, array: Any, index: Any) -> Any:
    """`simd.add_to_tile` for two terms at once.

    Each word holds two signed bytes within +-64, so that no pair of products saturates. Each int32 of the array holds
    two unsigned bytes, twice over.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        instruction = _instruction(context)
        lanes = 2 * LANES
        sums = []
        parts = [simd.part_of(builder, values[1], start, lanes) for start in range(0, words.lanes, lanes)]
        addresses = simd.tile_addresses(context, builder, array, values[2], index, values[3])
        for total, address in zip(cgutils.unpack_tuple(builder, values[0]), addresses, strict=True):
            pair = builder.bitcast(simd.repeat(builder, builder.load(address), LANES), parts[0].type)
            products = [_pair_products(builder, instruction, pair, part) for part in parts]
            sums.append(builder.add(total, simd.joined(builder, products)))
        return context.make_tuple(builder, tile, sums)

    simd.require(array, index, types.int32)
    return tile(tile, words, array, index), generate
