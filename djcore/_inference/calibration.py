"""A last correction of the class scores."""

from typing import NamedTuple

from .._kernels import Array


class Calibration(NamedTuple):
    """`scale * scores + offsets`, for scores of shape (n_samples, n_classes)."""

    scale: float = 1.0
    #: One for each class.
    offsets: Array | None = None

    def apply(self, scores: Array) -> Array:
        return scores if self.offsets is None else self.scale * scores + self.offsets


NO_CALIBRATION = Calibration()
