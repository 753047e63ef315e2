"""Products of a few long vectors with many, which BLAS does at a third of its speed if simply asked."""

import numpy as np

from ....dsp.types import Floats

_SLAB = 128  # numbers of each vector at once: products this small skip BLAS's repacking
_LANES = 16
_MOST_IN_SLABS = 24  # vectors; for more, that repacking pays


def products(few: Floats, many: Floats) -> Floats:
    """[few, many], for vectors that are used only once."""
    return np.asarray(np.vecdot(many[:, None], few) if len(few) <= 4 else many @ few.T).T


class Packed:
    """[many, width] vectors that are used again and again, laid out once as the products read them."""

    def __init__(self, *many: np.ndarray) -> None:
        self._count, width = sum(map(len, many)), many[0].shape[1]
        self._whole = width // _SLAB * _SLAB
        self._columns = np.zeros((width, -(-self._count // _LANES) * _LANES), np.float32)
        np.concatenate([each.T for each in many], 1, out=self._columns[:, : self._count])

    def products(self, few: Floats) -> Floats:
        """[few, many]."""
        if not 1 < len(few) <= _MOST_IN_SLABS:
            return np.asarray(few @ self._columns)[:, : self._count]
        whole, slabs = self._whole, self._whole // _SLAB
        columns = self._columns[:whole].reshape(slabs, _SLAB, self._columns.shape[1])
        found = (few[:, :whole].reshape(len(few), slabs, _SLAB).swapaxes(0, 1) @ columns).sum(0)
        return np.asarray(found + few[:, whole:] @ self._columns[whole:])[:, : self._count]
