"""Keeping NumPy's threads out of XLA's way."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, cast

from threadpoolctl import ThreadpoolController

_WIDE = 1000  # columns, from which products and decompositions gain from threads


@cache
def _controller() -> ThreadpoolController:
    """It sees only libraries that are loaded, and XLA's factorisations call SciPy's."""
    import_module("scipy.special")
    return ThreadpoolController()


def one_blas_thread[Function: Callable[..., Any]](function: Function) -> Function:
    """Unless it is given a wide table. After each small product BLAS threads spin, and slow a fit by half."""

    @wraps(function)
    def limited(*given: Any, **options: Any) -> Any:
        wide = any((getattr(each, "shape", ()) or (0,))[-1] >= _WIDE for each in (*given, *options.values()))
        with _controller().limit(limits=None if wide else 1, user_api="blas"):
            return function(*given, **options)

    return cast(Function, limited)
