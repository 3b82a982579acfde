"""A 1,024-bit SIMD bitset type for Numba kernels, with one bit per pixel.

Numba can't prove that rows of one array don't alias, so it doesn't auto-vectorise loops over a few
words. This type is an LLVM vector, which is lowered to the CPU's widest registers: AVX-512, AVX2
or NEON.

In memory, bitsets are the rows of a C-contiguous (n, WORD_COUNT) uint64 array. Inside a kernel they
support `&`, `|`, `^` and the intrinsics defined at the end of this module.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WORD_COUNT = 16
BIT_COUNT = 64 * WORD_COUNT
_CACHE_LINE_BYTES = 64
_PREFETCH_HINTS = (0, 3, 1)  # arguments of llvm.prefetch: read access, highest locality, data cache
_VECTOR = ir.VectorType(ir.IntType(64), WORD_COUNT)


class _BitsetType(types.Type):
    """The Numba type of a bitset that is held in registers."""


_BITSET = _BitsetType("Bitset")
register_model(_BitsetType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR)
)


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of row `arguments[1]` of the array `arguments[0]`."""
    words = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(words, _VECTOR.as_pointer()), [row])


def _load_bitset(_typing_context: Any, rows: Any, index: Any) -> Any:
    """`load_bitset(rows, index)`: return row `index` of `rows` as a bitset."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, signature, arguments), align=8)

    return _BITSET(rows, index), generate_code


def _store_bitset(_typing_context: Any, rows: Any, index: Any, bitset: Any) -> Any:
    """`store_bitset(rows, index, bitset)`: write `bitset` to row `index` of `rows`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_row_pointer(context, builder, signature, arguments)
        builder.store(arguments[2], pointer, align=8)

    return types.none(rows, index, _BITSET), generate_code


def _prefetch_bitset(_typing_context: Any, rows: Any, index: Any) -> Any:
    """`prefetch_bitset(rows, index)`: prefetch row `index` of `rows` into the CPU cache."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_row_pointer(context, builder, signature, arguments)
        address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(hint) for hint in _PREFETCH_HINTS]
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        for offset in range(0, 8 * WORD_COUNT, _CACHE_LINE_BYTES):
            builder.call(function, [builder.gep(address, [ir.IntType(32)(offset)]), *hints])

    return types.none(rows, index), generate_code


def _has_any_bit(_typing_context: Any, bitset: Any) -> Any:
    """`has_any_bit(bitset)`: return whether at least one bit is set."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wide_integer = ir.IntType(BIT_COUNT)
        value = builder.bitcast(arguments[0], wide_integer)
        return builder.icmp_unsigned("!=", value, wide_integer(0))

    return types.boolean(bitset), generate_code


def _create_empty_bitset(_typing_context: Any) -> Any:
    """`create_empty_bitset()`: return a bitset with no bit set."""
    return _BITSET(), lambda *_: ir.Constant(_VECTOR, None)


def _register_operator(binary_operator: Any, instruction: str) -> None:
    """Overload `binary_operator` for two bitsets with the LLVM builder method `instruction`."""

    def define_intrinsic(_typing_context: Any, a: Any, b: Any) -> Any:
        def generate_code(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
            return getattr(builder, instruction)(*operands)

        return _BITSET(a, b), generate_code

    apply_instruction: Any = intrinsic(define_intrinsic)

    @overload(binary_operator)
    def select_implementation(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply_instruction(a, b)) if a == b == _BITSET else None


load_bitset: Any = intrinsic(_load_bitset)
store_bitset: Any = intrinsic(_store_bitset)
prefetch_bitset: Any = intrinsic(_prefetch_bitset)
has_any_bit: Any = intrinsic(_has_any_bit)
create_empty_bitset: Any = intrinsic(_create_empty_bitset)
_register_operator(operator.and_, "and_")
_register_operator(operator.or_, "or_")
_register_operator(operator.xor, "xor")
