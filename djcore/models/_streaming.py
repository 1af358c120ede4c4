"""What the estimators' `partial_fit` methods share."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._data import Dataset, as_dataset
from .._inference import Encoder, caching_vectors
from .._kernels import Array
from .._settings import check_count, check_number
from .._solvers import Monitor
from .._state import FirstRows, RowsSeen, is_compact
from ._base import ColumnEstimator

_MIN_FRESH_ITERATIONS = 20


class StreamingEstimator(ColumnEstimator):
    """An update works on local values, and replaces all the attributes in one step."""

    # The first release's pickles lack these.
    half_life: float | None = None
    #: What is kept of the rows so far, if the model can be updated.
    _stream: Any = None
    #: The rows themselves, while a stream is too short to settle the model's form.
    _first_rows: FirstRows | None = None

    @property
    def _has_begun(self) -> bool:
        return "n_features_in_" in vars(self)

    @property
    def _must_resume(self) -> bool:
        """Whether a warm fit goes on with an unfinished one, or is too short to start afresh."""
        return not vars(self).get("converged_", True) or self.max_iter < _MIN_FRESH_ITERATIONS

    @property
    def n_samples_seen_(self) -> float:
        """The number of rows that `fit` and `partial_fit` have had, as `half_life` has faded it."""
        if self._stream is None:
            raise AttributeError("This model has no count of its rows.")
        return float(self._stream.seen.n_rows)

    def _seen(self) -> RowsSeen:
        """Of the model that an update would start from. It raises if there can be none."""
        if not self._has_begun:
            return RowsSeen.none()
        self._check_updatable()
        seen: RowsSeen = self._stream.seen
        return seen

    def _check_updatable(self) -> None:
        if self._stream is not None:
            return
        reason = (
            "it was saved with compact=True, which keeps only what prediction needs. Update the "
            "full model, and save that as compact again"
            if is_compact(self._fitted)
            else "it has no count of its training rows, since an earlier release stored it or it "
            "was made from given parameters. Fit it once more, and it can be"
        )
        raise ValueError(f"This {type(self).__name__} cannot be updated: {reason}.")

    def _set(self, **fitted: Any) -> None:
        self.__dict__.pop("_first_rows", None)
        super()._set(**fitted)

    def _encoders(self) -> list[Encoder]:
        return [source.encoder for source in self._model().sources] if self._has_begun else []

    def _caching_vectors(self) -> AbstractContextManager[None]:
        """An update reads its batch several times, and an `Embedding` must encode it once."""
        return caching_vectors(self._encoders())

    def _read_batch(self, X: Any) -> Dataset:
        return self._model().read(X) if self._has_begun else as_dataset(X)

    def _new_monitor(self) -> Monitor:
        """An update is short, so it has no progress bar and no checkpoint."""
        check_number("tol", self.tol, "[0, inf)")
        return Monitor(self.tol, check_count("max_iter", self.max_iter))

    def _replace_fitted(
        self,
        record: Monitor | Array,
        fitted: dict[str, Any],
        first_rows: FirstRows | None = None,
        dropped: tuple[str, ...] = (),
    ) -> None:
        """`record` is the solver's, or the loss that each epoch met. No interrupt splits this."""
        if not isinstance(record, Monitor):
            record = Monitor(0, len(record), history=[*record.tolist(), float(record[-1])])
        self._warn_unless_converged(record)
        dropped += ("_first_rows",)
        state = {name: value for name, value in vars(self).items() if name not in dropped}
        state |= {} if first_rows is None else {"_first_rows": first_rows}
        state |= {"n_iter_": record.n_iter, "converged_": record.reason != "max_iter"}
        self.__dict__ = state | {"history_": np.array(record.history)} | fitted
