"""For kernels: the eight bytes at any position of a byte array, as one integer. Bounds are never checked."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import intrinsic


def _word_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(
        builder.gep(data, [arguments[1]]), context.get_value_type(numba.int64).as_pointer()
    )


def _read_word(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_pointer(context, builder, signature, arguments), align=1)

    return numba.int64(array, numba.int64), generate


def _write_word(_: Any, array: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _word_pointer(context, builder, signature, arguments), align=1)

    return numba.void(array, numba.int64, numba.int64), generate


read_word = cast(Callable[[Any, int], int], intrinsic(_read_word))
write_word = cast(Callable[[Any, int, int], None], intrinsic(_write_word))
