"""A last correction of the class scores."""

from typing import Any, NamedTuple

from .._kernels import Array


class Calibration(NamedTuple):
    """`scale * scores + offsets`, for scores of shape (n_samples, n_classes)."""

    scale: float = 1.0
    #: One for each class.
    offsets: Array | None = None

    def as_setting(self, classes: Array) -> dict[str, Any] | None:
        """As a classifier's `calibration` argument."""
        if self.offsets is None:
            return None
        offsets = dict(zip(classes.tolist(), self.offsets.tolist(), strict=True))
        return {"scale": self.scale, "offsets": offsets if self.offsets.any() else {}}

    def apply(self, scores: Array) -> Array:
        return scores if self.offsets is None else self.scale * scores + self.offsets


NO_CALIBRATION = Calibration()
