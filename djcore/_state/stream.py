"""What `partial_fit` needs of the rows that a model has seen, and its fields."""

from typing import Any, NamedTuple

import numpy as np

from .._fields import Fields, downcast
from .._kernels import Array
from .._linalg import CountedWeights, SparsityPattern
from .sparse import read_pattern, write_pattern


class RowsSeen(NamedTuple):
    """All but `n_updates` fade with the rows."""

    n_rows: float
    weight: float
    #: Of shape (n_classes,), or for each label; a mixture has one class.
    class_rows: Array
    class_weights: Array
    n_updates: int = 0

    @classmethod
    def none(cls) -> "RowsSeen":
        return cls(0.0, 0.0, np.zeros(0), np.zeros(0))


class HingeState(NamedTuple):
    """The squared hinge's own weights, over all the sources' features side by side."""

    seen: RowsSeen
    #: After `fit` the values are `shortened`.
    table: CountedWeights
    intercepts: Array
    #: For each source: its number of features, what they are multiplied by, and their weighted
    #: number of non-zeros.
    widths: Array
    factors: Array
    n_entries: Array
    row_norm: float
    C: float
    #: With one label a row, the factors of the three scores: (1, 3). With several, the weights of
    #: all the scores and of the true labels' in each bin: (2, n_bins).
    calibration: Array
    #: The weight of the rows that the calibration rests on.
    n_calibrated: float


class DensityState(NamedTuple):
    seen: RowsSeen
    #: The weight of each component's rows, and for each source their weighted sum of `row_total`.
    component_weights: Array
    totals: Array
    #: Of an `Embedding` that is trained apart, whose means may lie far from its rows: each class's
    #: sum of vectors, and last their weight. Of shape (n_classes, n_dimensions + 1).
    vector_sums: Array | None = None


class SourceGroup(NamedTuple):
    """Sources that are trained together. The model's log-odds are the classes' log prior, plus
    for each group its weight times what its own log-odds add to that prior."""

    #: Among the model's sources.
    positions: Array
    weight: float
    #: Those of its own log-odds. The squared hinge has its weights in `state`, and no thetas.
    intercepts: Array
    thetas: list[Array]
    generative_weight: float
    state: HingeState | DensityState


class WeightedState(NamedTuple):
    groups: list[SourceGroup]
    #: The factor from the densities' log-odds to the calibrated ones.
    scale: float
    #: The number of rows that the weights rest on.
    n_weighted: float

    @property
    def seen(self) -> RowsSeen:
        return self.groups[0].state.seen


class LinearState(NamedTuple):
    seen: RowsSeen
    #: The columns that some row has, and their mean and standard deviation: each (n_used,).
    columns: Array
    means: Array
    deviations: Array
    #: The number of non-zeros in a mean row.
    row_entries: float


class FirstRows(NamedTuple):
    """All the rows of a stream that is still too short to settle the model's form."""

    #: From `Dataset.copied`.
    X: Any
    #: Each row's number of labels, and their positions among the classes, row after row.
    n_labels: Array
    labels: Array
    weights: Array
    #: The numbers of rows at the last fit to them all, and at the last one to come.
    n_fitted: int
    n_wanted: int


def shortened(values: Array) -> Array:
    """float32 as its upper halves (bfloat16), which are enough to go on training from."""
    halves = values.view(np.uint16)
    return halves[int(np.little_endian) :: 2].copy()


def widened(values: Array) -> Array:
    """float32, from itself or from `shortened`."""
    if values.dtype == np.float32:
        return values
    return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)


def write_stream(state: Any, shared: SparsityPattern | None = None) -> dict[str, Any]:
    """The field "stream", if there is a state. `shared` is a pattern that the file has already."""
    if state is None:
        return {}
    if isinstance(state, WeightedState):
        groups = [group._asdict() | write_stream(group.state) for group in state.groups]
        groups = [{name: group[name] for name in group if name != "state"} for group in groups]
        return {"stream": state._asdict() | {"groups": groups}}
    fields = state._asdict() | state.seen._asdict()
    fields = {name: value for name, value in fields.items() if value is not None}
    del fields["seen"]
    if (table := fields.pop("table", None)) is not None:
        fields["pattern"] = None if table.pattern is shared else write_pattern(table.pattern)
        fields |= {"weights": table.weights.values, "counts": table.counts.values}
    if "columns" in fields:
        fields["column_steps"] = downcast(np.diff(fields.pop("columns"), prepend=-1))
    plain = {name: value.item() for name, value in fields.items() if isinstance(value, np.generic)}
    return {"stream": fields | plain}


def write_first_rows(rows: FirstRows | None) -> dict[str, Any]:
    return {} if rows is None else {"first_rows": rows._asdict()}


def read_first_rows(fields: Fields, n_classes: int, n_features: int) -> FirstRows | None:
    if "first_rows" not in fields:
        return None
    part = fields.child("first_rows")
    X, n_labels = part.get("X"), part.integers("n_labels", (None,))
    shape = (len(X), 1) if isinstance(X, list) else getattr(X, "shape", None)
    part.require(shape == (len(n_labels), n_features), "X")
    labels = part.integers("labels", (int(n_labels.sum()),), high=n_classes - 1)
    weights = _amounts(part, "weights", n_labels.shape)
    return FirstRows(X, n_labels, labels, weights, part.count("n_fitted"), part.count("n_wanted"))


def _amounts(fields: Fields, name: str, shape: tuple[int, ...]) -> Array:
    values = fields.floats(name, shape)
    fields.require((values >= 0).all(), name, "is negative")
    return values


def _read_seen(fields: Fields, n_classes: int) -> RowsSeen:
    totals = fields.number("n_rows", 1e-300), fields.number("weight", 1e-300)
    rows, weights = (
        _amounts(fields, f"class_{name}", (n_classes,)) for name in ("rows", "weights")
    )
    return RowsSeen(*totals, rows, weights, fields.count("n_updates", 0, 2**62))


def _read_values(fields: Fields, name: str, size: int) -> Array:
    values = fields.array(name, (size,), "uf")
    is_short = values.dtype.kind == "u"
    fields.require(values.itemsize == (2 if is_short else 4), name, f"holds {values.dtype}")
    values = np.ascontiguousarray(values, np.uint16 if is_short else np.float32)
    # The exponent's bits are all set in NaN and infinity.
    finite = (values & 0x7F80).max(initial=0) < 0x7F80 if is_short else np.isfinite(values).all()
    fields.require(finite, name, "is not finite")
    return values


def read_hinge_state(
    fields: Fields, n_classes: int, n_sources: int, shared: SparsityPattern | None
) -> HingeState:
    widths = fields.integers("widths", (n_sources,))
    pattern = shared
    if fields.has("pattern"):
        pattern = read_pattern(fields.child("pattern"), int(widths.sum()), n_classes)
    fields.require(pattern is not None and pattern.n_features == widths.sum(), "pattern")
    assert pattern is not None
    values = (_read_values(fields, name, pattern.size) for name in ("weights", "counts"))
    return HingeState(
        _read_seen(fields, n_classes),
        CountedWeights.of(pattern, *values),
        fields.floats("intercepts", (n_classes,)),
        widths,
        _amounts(fields, "factors", (n_sources,)),
        _amounts(fields, "n_entries", (n_sources,)),
        fields.number("row_norm", 1e-300),
        fields.number("C", 1e-300),
        fields.floats("calibration", (None, None)),
        fields.number("n_calibrated", 0),
    )


def read_density_state(
    fields: Fields, n_classes: int, n_sources: int, n_components: int
) -> DensityState:
    has_sums = "vector_sums" in fields
    return DensityState(
        _read_seen(fields, n_classes),
        _amounts(fields, "component_weights", (n_components,)),
        _amounts(fields, "totals", (n_sources, n_components)),
        fields.floats("vector_sums", (n_components, None)) if has_sums else None,
    )


def read_weighted_state(fields: Fields, n_classes: int, sizes: list[int]) -> WeightedState:
    """`sizes` has the size of each source's theta."""
    groups = [_read_group(part, n_classes, sizes) for part in fields.children("groups")]
    positions = sorted(k for group in groups for k in group.positions.tolist())
    fields.require(positions == list(range(len(sizes))), "groups")
    return WeightedState(groups, fields.number("scale", 1e-300), fields.number("n_weighted", 0))


def _read_group(fields: Fields, n_classes: int, sizes: list[int]) -> SourceGroup:
    positions = fields.integers("positions", (None,), high=len(sizes) - 1)
    part, given = fields.child("stream"), fields.get("thetas", list)
    state: HingeState | DensityState
    if "component_weights" in part:
        state = read_density_state(part, n_classes, len(positions), n_classes)
        fields.require(len(given) == len(positions), "thetas")
        if (sums := state.vector_sums) is not None:
            widths = [sizes[k] // n_classes + 1 for k in positions]
            part.require(widths == [sums.shape[1]], "vector_sums")
    else:
        state = read_hinge_state(part, n_classes, len(positions), None)
        fields.require(not given, "thetas")
    thetas = [
        fields.nested("thetas", {"theta": theta}).floats("theta", (sizes[k],))
        for k, theta in zip(positions, given, strict=False)
    ]
    weight, g = fields.number("weight", 0), fields.number("generative_weight", 0)
    fields.require(len(positions) and g <= 1, "groups")
    return SourceGroup(
        positions, weight, fields.floats("intercepts", (n_classes,)), thetas, g, state
    )


def read_linear_state(fields: Fields, n_classes: int, n_features: int) -> LinearState:
    columns = np.cumsum(fields.integers("column_steps", (None,), 1)) - 1
    fields.require(columns.max(initial=0) < n_features, "column_steps", "is out of range")
    moments = (fields.floats(name, columns.shape, None) for name in ("means", "deviations"))
    seen, row_entries = _read_seen(fields, n_classes), fields.number("row_entries", 0)
    return LinearState(seen, columns, next(moments), next(moments), row_entries)
