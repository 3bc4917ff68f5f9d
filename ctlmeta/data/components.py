"""Principal components of training rows."""

import numpy as np


def principal_axes(centred: np.ndarray, most: int, floor: float = 1e-10) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes (components, columns) and the variance along each, largest first.

    Axes with less than `floor` of the first one's variance are left out.
    """
    rows, columns = centred.shape
    if min(rows, columns) > 3000:
        from sklearn.utils.extmath import randomized_svd

        _, lengths, axes = randomized_svd(centred, most, n_iter=2, random_state=0)
        return axes, lengths**2 / rows
    # The smaller of the two Gram matrices is far quicker than an SVD of the table.
    squares, vectors = np.linalg.eigh(centred.T @ centred if columns <= rows else centred @ centred.T)
    keep = np.flatnonzero(squares > max(floor * squares.max(initial=0), 1e-20))[::-1][:most]
    squares, axes = squares[keep], vectors[:, keep].T
    if columns > rows:
        axes = axes @ centred / np.sqrt(squares)[:, None]
    # A fixed sign, so that rounding cannot flip an axis.
    signs = np.where(axes @ np.sqrt(np.arange(1.0, columns + 1)) < 0, -1.0, 1.0)
    return axes * signs[:, None], squares / rows
