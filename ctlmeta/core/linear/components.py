"""Principal components of training rows."""

import numpy as np

_SEPARATION = 0.36  # between members and others, in standard deviations: an AUC of 0.6
_NEARLY_ALL = 0.99  # of the variance. Where few axes hold so much, they hold nearly all of a new row too.


def principal_axes(centred: np.ndarray, most: int, floor: float = 1e-10) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes (components, columns) and the variance along each, largest first.

    Axes with less than `floor` of the first one's variance are left out.
    """
    rows, columns = centred.shape
    if min(rows, columns) > 3000:
        return _sketched(centred, most)
    # The smaller of the two Gram matrices is far quicker than an SVD of the table.
    squares, vectors = np.linalg.eigh(centred.T @ centred if columns <= rows else centred @ centred.T)
    keep = np.flatnonzero(squares > max(floor * squares.max(initial=0), 1e-20))[::-1][:most]
    squares, axes = squares[keep], vectors[:, keep].T
    if columns > rows:
        axes = axes @ centred / np.sqrt(squares)[:, None]
    # A fixed sign, so that rounding cannot flip an axis.
    signs = np.where(axes @ np.sqrt(np.arange(1.0, columns + 1)) < 0, -1.0, 1.0)
    return axes * signs[:, None], squares / rows


def _sketched(centred: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading axes of a table that is large both ways, by two rounds of subspace iteration."""
    span = centred @ np.random.default_rng(0).normal(size=(centred.shape[1], most + 10))
    for _ in range(2):
        span = centred @ (centred.T @ np.linalg.qr(span)[0])
    _, lengths, axes = np.linalg.svd(np.linalg.qr(span)[0].T @ centred, full_matrices=False)
    return axes[:most], lengths[:most] ** 2 / len(centred)


def common_axes(variances: np.ndarray, total: float, people: int, columns: int) -> int:
    """How many leading axes belong to the population, and not to the very people who were sampled.

    A fitted axis leans toward the rows that it came from, so they lie further along it than new rows do. The spiked
    covariance model (Paul, 2007) says by how much. Axes count until that would give their members away.
    """
    ranks = np.arange(1, len(variances) + 1)
    noise = (total - np.cumsum(variances)).clip(1e-12 * total) / np.maximum(columns - ranks, 1)
    seen, shape = variances / noise, (columns - ranks) / people
    excess = seen - 1 - shape
    spike = (excess + np.sqrt((excess**2 - 4 * shape).clip(0))).clip(1e-9) / 2
    # The variance of new rows along the axis, in units of the noise.
    new = 1 + (excess > 2 * np.sqrt(shape)) * (spike**2 - shape).clip(0) / (spike + shape)
    return int((np.cumsum(np.log(seen / new) ** 2 / 2) <= _SEPARATION**2).sum())


def discreet_axes(centred: np.ndarray, most: int, people: int, floor: float) -> np.ndarray:
    """The common principal axes, then random ones in place of the rest. A score along the first has variance one."""
    axes, variances = principal_axes(centred, _few(most, people), floor)
    total = centred.var(axis=0).sum()
    if variances.sum() < _NEARLY_ALL * total:
        count = common_axes(variances, total, people, centred.shape[1])
        drawn = np.random.default_rng(0).normal(size=axes[count:].shape) * centred.any(axis=0)
        axes[count:] = np.linalg.qr((drawn - drawn @ axes[:count].T @ axes[:count]).T)[0].T
    return axes / (centred @ axes[:1].T).std() if len(axes) else axes


def spans_few_axes(centred: np.ndarray, most: int, people: int) -> bool:
    """Then new rows lie in the same span, and weights that were trained on these rows cannot single them out."""
    return bool(principal_axes(centred, _few(most, people))[1].sum() >= _NEARLY_ALL * centred.var(axis=0).sum())


def _few(most: int, people: int) -> int:
    return min(most, max(people // 4, 1))
