"""The estimators of `djcore.models`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import InputFormat
from .._families import MOST_COLUMNS, MOST_STATES
from .._inference import Calibration
from .._kernels import Array
from .._lazy import pd
from .._linalg import indptr_from_lengths
from ..models import (
    HMM,
    JointDensityClassifier,
    JointDensityClassifierCV,
    LogLinearClassifier,
    Merged,
    Mixture,
    ProfileHMM,
)
from ..sequences import _Alphabet
from ..sources import Source
from .fields import Fields, Kind, narrowed
from .sources import read_groups
from .tables import DTYPES


def write_columns(model: Any) -> dict[str, Any]:
    return {"n_features": int(model.n_features_in_), "column_labels": model._labels}


def read_columns(fields: Fields) -> dict[str, Any]:
    width = fields.count("n_features")
    fitted: dict[str, Any] = {"n_features_in_": width, "_labels": None}
    if fields.has("column_labels"):
        labels = fitted["_labels"] = fields.array("column_labels", (width,))
        if all(isinstance(label, str) for label in labels):
            fitted["feature_names_in_"] = labels
    return fitted


def _write_run(model: Any) -> dict[str, Any]:
    run = {"n_iter": int(model.n_iter_), "converged": bool(model.converged_)}
    return {**run, "history": model.history_}


def _read_run(fields: Fields) -> dict[str, Any]:
    return {
        "n_iter_": fields.count("n_iter", 0),
        "converged_": fields.get("converged", bool),
        "history_": fields.array("history", (None,), "f"),
    }


def _write_layout(layout: InputFormat) -> dict[str, Any]:
    # A wide frame has few types. Two sets of categories in different orders would compare equal.
    numbers: dict[Any, int] = {}
    dtypes: list[Any] = []
    codes = []
    for kind in layout.kinds:
        key = id(kind) if isinstance(kind, pd.CategoricalDtype) else kind
        codes.append(numbers.setdefault(key, len(dtypes)))
        if codes[-1] == len(dtypes):
            dtypes.append(kind)
    return {
        "sparse": bool(layout.is_sparse),
        "flat": bool(layout.is_flat),
        "dtypes": dtypes,
        "dtype_of_column": narrowed(np.array(codes, int)),
    }


def _read_layout(fields: Fields, width: int, labels: Array | None) -> InputFormat:
    dtypes = fields.get("dtypes", list)
    fields.require(all(isinstance(dtype, DTYPES) for dtype in dtypes), "dtypes")
    length = width if dtypes or labels is not None else 0
    codes = fields.whole("dtype_of_column", (length,), most=len(dtypes) - 1)
    kinds = [dtypes[code] for code in codes.tolist()]
    return InputFormat(width, fields.get("sparse", bool), labels, kinds, fields.get("flat", bool))


def _write_mixture(model: Any) -> dict[str, Any]:
    return {
        **write_columns(model),
        **_write_run(model),
        "layout": _write_layout(model._layout),
        "sources": model.sources_,
        "log_weights": model._log_weights,
        "weight_logits": model._logits,
    }


def _read_mixture(fields: Fields, model: Any) -> dict[str, Any]:
    fitted = read_columns(fields)
    width, log_weights = fitted["n_features_in_"], fields.reals("log_weights", (None,))
    weights, sources = np.exp(log_weights), fields.get("sources", list)
    fields.require(abs(weights.sum() - 1) < 1e-4, "log_weights", "do not sum to 1")
    fields.require(sources, "sources", "is empty")
    for source in sources:
        fields.require(isinstance(source, Source) and hasattr(source, "_family"), "sources")
        fields.require(source._width == width, "sources", "have other columns")
        fields.require(source._family.n_components == len(weights), "sources")
    # Prediction lists the columns, even those that it does not read.
    fields.reserve(8 * width * len(sources))
    if len(sources) > 1:
        fields.distinct("sources", np.concatenate([source.columns_ for source in sources]))
    return {
        **fitted,
        **_read_run(fields),
        "_layout": _read_layout(fields.part("layout"), width, fitted["_labels"]),
        "sources_": sources,
        "weights_": weights,
        "_log_weights": log_weights,
        "_logits": fields.reals("weight_logits", weights.shape),
    }


def _write_joint(model: Any) -> dict[str, Any]:
    scale, shifts = model._calibration
    return {
        **_write_mixture(model),
        "classes": model.classes_,
        "components_of_class": narrowed(np.diff(model._edges)),
        "generative_weight": float(model.generative_weight_),
        "unlabeled_used": bool(model.unlabeled_used_),
        "calibration": None if shifts is None else {"scale": float(scale), "offsets": shifts},
    }


def _read_joint(fields: Fields, model: Any) -> dict[str, Any]:
    fitted, classes = _read_mixture(fields, model), fields.labels("classes", 1)
    sizes = fields.whole("components_of_class", classes.shape, 1)
    fields.require(sizes.sum() == len(fitted["weights_"]), "components_of_class")
    if fields.has("calibration"):
        part = fields.part("calibration")
        shifts = part.reals("offsets", classes.shape)
        fitted["_calibration"] = Calibration(part.number("scale", 0), shifts)
    fields.reserve(classes.itemsize * sizes.sum())
    return {
        **fitted,
        "classes_": classes,
        "component_class_": np.repeat(classes, sizes),
        "generative_weight_": fields.number("generative_weight", 0),
        "unlabeled_used_": fields.get("unlabeled_used", bool),
        "_edges": indptr_from_lengths(sizes),
    }


def _write_tuned(model: Any) -> dict[str, Any]:
    return {
        **_write_joint(model),
        "best_params": model.best_params_,
        "best_score": float(model.best_score_),
        "best_index": model.best_index_,
        "cv_results": model.cv_results_,
    }


def _read_tuned(fields: Fields, model: Any) -> dict[str, Any]:
    results, index = fields.get("cv_results", dict), None
    fields.require(len(set(map(len, results.values()))) == 1, "cv_results", "is no table")
    if fields.has("best_index"):
        index = fields.count("best_index", 0, len(next(iter(results.values()))) - 1)
    return {
        **_read_joint(fields, model),
        "best_params_": fields.get("best_params", dict),
        "best_score_": fields.get("best_score", float),
        "best_index_": index,
        "cv_results_": results,
    }


def _write_linear(model: Any) -> dict[str, Any]:
    groups, table = model._table()
    return {
        **write_columns(model),
        **_write_run(model),
        "classes": model.classes_,
        "coef": table.T,
        "row_of_column": None if groups is None else narrowed(groups.group_of),
        "intercept": np.asarray(model.intercept_),
    }


def n_scores(classes: Array) -> int:
    """Two classes share one log-odds."""
    return 1 if len(classes) == 2 else len(classes)


def _read_linear(fields: Fields, model: Any) -> dict[str, Any]:
    fitted, classes = read_columns(fields), fields.labels("classes", 1)
    width = fitted["n_features_in_"]
    merged = "row_of_column" in fields and fields.has("row_of_column")
    coef = fields.reals("coef", (n_scores(classes), None if merged else width), None)
    if merged:
        fitted["_merged"] = Merged(read_groups(fields, width, coef.shape[1]), coef.T.copy())
    else:
        fitted |= {"coef_": coef, "_merged": None}
    return {
        **fitted,
        **_read_run(fields),
        "classes_": classes,
        "intercept_": fields.reals("intercept", (n_scores(classes),), None),
    }


def _write_chain(model: Any) -> dict[str, Any]:
    return {**_write_run(model), "alphabet": model._alphabet, "logits": model.parameters_}


def _read_chain(fields: Fields, alphabet: _Alphabet, n_parameters: int) -> dict[str, Any]:
    logits = fields.reals("logits", (n_parameters,))
    fields.reserve(8 * logits.nbytes)
    return {**_read_run(fields), "_alphabet": alphabet.name, "parameters_": logits}


def _write_hmm(model: Any) -> dict[str, Any]:
    return {
        **_write_chain(model),
        "n_states": int(model._n_states),
        "lengths": narrowed(model._lengths),
        "length_shares": model._length_shares,
    }


def _read_hmm(fields: Fields, model: Any) -> dict[str, Any]:
    alphabet = _Alphabet(fields.get("alphabet", str))
    n = fields.count("n_states", most=MOST_STATES)
    lengths = fields.whole("lengths", (None,), most=2**53)
    shares = fields.reals("length_shares", lengths.shape)
    fields.require((shares >= 0).all() and abs(shares.sum() - 1) < 1e-6, "length_shares")
    return {
        **_read_chain(fields, alphabet, n * (1 + n + len(alphabet))),
        "_n_states": n,
        "_lengths": lengths,
        "_length_shares": shares,
    }


def _write_profiles(model: Any) -> dict[str, Any]:
    return {
        **_write_chain(model),
        "lengths": narrowed(model.lengths_),
        "background": model.background_,
        "mean_length": float(model._mean_length),
    }


def _read_profiles(fields: Fields, model: Any) -> dict[str, Any]:
    alphabet = _Alphabet(fields.get("alphabet", str))
    lengths = fields.whole("lengths", (None,), 1, MOST_COLUMNS)
    fields.require(len(lengths), "lengths", "is empty")
    background = fields.reals("background", (len(alphabet),))
    fields.require((background > 0).all() and abs(background.sum() - 1) < 1e-3, "background")
    # A weight, the emissions, and nine moves a node but for three at each end.
    n_parameters = int((1 + lengths * len(alphabet) + 9 * (lengths + 1) - 6).sum())
    return {
        **_read_chain(fields, alphabet, n_parameters),
        "lengths_": lengths,
        "background_": background,
        "_mean_length": fields.number("mean_length", 1e-300),
    }


KINDS = {
    "mixture": Kind(Mixture, "sources_", _write_mixture, _read_mixture),
    "joint_density": Kind(JointDensityClassifier, "sources_", _write_joint, _read_joint),
    "joint_density_cv": Kind(JointDensityClassifierCV, "sources_", _write_tuned, _read_tuned),
    "log_linear": Kind(LogLinearClassifier, "intercept_", _write_linear, _read_linear),
    "hmm": Kind(HMM, "parameters_", _write_hmm, _read_hmm),
    "profile_hmm": Kind(ProfileHMM, "parameters_", _write_profiles, _read_profiles),
}
