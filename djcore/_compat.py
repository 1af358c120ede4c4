"""Opens the pickles of the first release, which name its private classes and attributes.

Such a class is unpickled as a plain record. The estimator that holds it then turns its records
into the model file's fields, which later pickles hold in the first place. The names here are
those of that release, and never change.
"""

from collections import namedtuple
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from ._lazy import np, sparse

_MOVED = {
    "djcore.io._errors": "djcore._errors",
    "djcore.models._explain": "djcore._inference",
}
# For each module, its classes, with the fields of those that were named tuples.
_RECORDS: dict[str, dict[str, str]] = {
    "djcore._kernels.layout": {"ColumnGroups": ""},
    "djcore._kernels.matrix": {"DenseMatrix": "", "SparseMatrix": ""},
    "djcore._kernels.tree": {"Tree": "leaves up"},
    "djcore.fisher._blend": {"Blend": "kernel odds intercept"},
    "djcore.fisher._machine": {"Kernel": "", "Rule": "kernel support weights intercept"},
    "djcore.io._store": {},
    "djcore.io._store._compact": {"RoundedFamily": ""},
    "djcore.models._calibration": {"Calibration": "scale offsets"},
    "djcore.models._loglinear": {"Merged": "groups table"},
    "djcore.sources._layout": {"Layout": ""},
    "djcore.sources._normal": {"Standardizer": ""},
    "djcore.sources._normal_correlated": {"CorrelatedFamily": ""},
    "djcore.sources._normal_diagonal": {"DiagonalFamily": ""},
    "djcore.sources._one_hot": {"CategoricalFamily": ""},
    "djcore.sources._tabular": {"Rows": "matrix exposure gaps original"},
}
# These modules still exist, and end with a call of `released_classes`.
_KEPT = ("djcore.models._loglinear",)


def released_classes(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which gives the classes that the first release had in it."""

    def find(name: str) -> Any:
        if module in _MOVED and not name.startswith("_"):
            return getattr(import_module(_MOVED[module]), name)
        if (fields := _RECORDS.get(module, {}).get(name)) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return namedtuple(name, fields) if fields else type(name, (), {})

    return find


class ReleasedModules:
    """Finds and loads the modules that are gone. `importlib.abc` is too slow to import for this."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        gone = name in _MOVED or (name in _RECORDS and name not in _KEPT)
        return ModuleSpec(name, cast(Any, self), is_package=True) if gone else None

    def create_module(self, spec: ModuleSpec) -> None:
        """A plain module will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = released_classes(module.__name__)


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """A pickle's state with the first release's private attributes as "_fields", if it has any."""
    for mark, convert in _CONVERTERS.items():
        if mark in state and "_fields" not in state:
            fields = convert(state)
            return {k: v for k, v in state.items() if k not in _PRIVATE} | {"_fields": fields}
    return state


def _public(state: dict[str, Any], names: str) -> dict[str, Any]:
    """The fields that have the names of fitted attributes."""
    return {name: state[f"{name}_"] for name in names.split() if f"{name}_" in state}


def _columns(state: dict[str, Any]) -> dict[str, Any]:
    return {"n_features": state["n_features_in_"], "column_labels": state["_labels"]}


def _vectorizer(state: dict[str, Any]) -> dict[str, Any]:
    settings = state["_settings"]
    return {
        **settings,
        "groups": [
            {"analyzer": analyzer, "shortest": low, "longest": high, "n_terms": size}
            for (analyzer, low, high), size in zip(settings["groups"], state["_sizes"], strict=True)
        ],
        "norm": (None, "l1", "l2")[settings["norm"]],
        "terms": state["_terms"],
        "term_lengths": np.diff(state["_offsets"]),
        "idf": state.get("idf_"),
    }


def _source(state: dict[str, Any]) -> dict[str, Any]:
    # Where a family's class kept its name and module, it was unpickled as today's class.
    family, theta = vars(state["_family"]), state["_theta"]
    n_components = family["n_components"]
    fields = family | _public(state, "C alpha damping vectorizer")
    fields |= {"n_features": state["_width"], "columns": state["_positions"], "theta": theta}
    if "units" in family:
        units = vars(family["units"])
        form = "diag" if "shared" not in family else "tied" if family["shared"] else "full"
        form = form if family.get("fixed") is None else "fixed"
        varying = np.isin(np.arange(len(units["centre"])), units["varying"])
        return fields | units | {"covariance": form, "varying": varying}
    fields["theta"] = theta.reshape(-1, n_components)
    if "categories_" in state:
        pairs = zip(state["categories_"], state["bin_edges_"], strict=True)
        fields["variables"] = [
            {"categories": values, "bin_edges": edges} for values, edges in pairs
        ]
    if "groups" in family:
        groups = family["groups"]
        fields["row_of_column"] = (
            None if groups.group_of is groups.representatives else groups.group_of
        )
    return fields | {"rounded": family} if "codes" in family else fields


def _density(state: dict[str, Any]) -> dict[str, Any]:
    layout, calibration = state["_layout"], state.get("_calibration")
    return {
        **_columns(state),
        **_public(
            state, "n_iter converged history sources classes generative_weight unlabeled_used"
        ),
        **_public(state, "best_params best_score best_index cv_results"),
        "layout": {
            "sparse": layout.is_sparse,
            "flat": layout.is_flat,
            "dtypes": layout.kinds,
            "dtype_of_column": np.arange(len(layout.kinds)),
        },
        "log_weights": state["_log_weights"],
        "weight_logits": state["_logits"],
        "components_of_class": np.diff(state.get("_edges", [0])),
        "calibration": None
        if calibration is None or calibration.offsets is None
        else calibration._asdict(),
    }


def _linear(state: dict[str, Any]) -> dict[str, Any]:
    fields = _columns(state) | _public(state, "n_iter converged history classes coef intercept")
    if "coef" in fields:
        return fields
    return fields | {
        "coef": state["_merged"].table.T,
        "row_of_column": state["_merged"].groups.group_of,
    }


def _sequences(state: dict[str, Any]) -> dict[str, Any]:
    private = {name[1:]: state[name] for name in _PRIVATE if name in state}
    return (
        private
        | _public(state, "n_iter converged history lengths background")
        | {"logits": state["parameters_"]}
    )


def _fisher(state: dict[str, Any]) -> dict[str, Any]:
    fields = _public(
        state,
        "information min_posterior odds_weight classes intercept dual_coef rank n_iter converged",
    )
    rows = state.get("_support_rows")
    if maps := state.get("_maps"):
        trees, blend = state.get("_trees"), state.get("_blend")
        fields |= {
            "target": "log_odds" if vars(maps[0])["odds"] else "density",
            "densities": [dict(vars(features)) for features in maps],
            "trees": trees and [tree and {"leaves": tree[0], "parents": tree[1]} for tree in trees],
            "normalize": state.get("_normalize"),
            "blend": blend and dict(zip(("kernel", "odds", "intercept"), blend, strict=True)),
        }
    else:
        fields |= _columns(state)
        if (matrix := state["_support"]) is not None:
            rows = matrix.values
            if hasattr(matrix, "indptr"):
                rows = sparse.csr_array((rows, matrix.indices, matrix.indptr), matrix.shape)
    if rule := state.get("_rule"):
        kernel = vars(rule.kernel)
        support = None if rule.support is None else {"numbers": rule.support, "rows": rows}
        fields |= kernel | {"kernel": kernel["name"], "weights": rule.weights, "support": support}
    return fields


# By an attribute that only that kind of fitted estimator had.
_CONVERTERS = {
    "_terms": _vectorizer,
    "_family": _source,
    "_layout": _density,
    "_merged": _linear,
    "_alphabet": _sequences,
    "_maps": _fisher,
    "_rule": _fisher,
}
# With the attributes that have become properties.
_PRIVATE = frozenset(
    """_terms _offsets _settings _sizes idf_ _family _theta _positions _width categories_ bin_edges_
    vectorizer_ _layout _labels _log_weights _logits _edges _calibration _merged _alphabet _n_states
    _lengths _length_shares _mean_length _maps _trees _rule _support _support_rows _normalize
    _blend""".split()  # noqa: SIM905
)
