"""Keeping NumPy's threads out of XLA's way."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, cast

from threadpoolctl import ThreadpoolController

from ctlmeta.core.backend import is_loaded

_WIDE = 1000  # columns, from which products and decompositions gain from threads
_SMALL = 1000, 200  # rows and columns within which a fit compiles no factorisation


@cache
def _controller(compiling: bool) -> ThreadpoolController:
    """It sees only libraries that are loaded, and XLA's factorisations call SciPy's."""
    if compiling:
        import_module("scipy.special")
    return ThreadpoolController()


def one_blas_thread[Function: Callable[..., Any]](function: Function) -> Function:
    """Unless it is given a wide table. After each small product BLAS threads spin, and slow a fit by half."""

    @wraps(function)
    def limited(*given: Any, **options: Any) -> Any:
        shapes = [shape for each in (*given, *options.values()) if (shape := getattr(each, "shape", ()))]
        rows = max((shape[0] for shape in shapes), default=0)
        columns = max((shape[1] for shape in shapes if len(shape) > 1), default=0)
        compiling = is_loaded() or rows > _SMALL[0] or columns > _SMALL[1]
        with _controller(compiling).limit(limits=None if columns >= _WIDE else 1, user_api="blas"):
            return function(*given, **options)

    return cast(Function, limited)
