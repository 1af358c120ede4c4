"""The fitted state of `djcore.models`' estimators, as the model file's fields."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _data as data
from .. import _families as families
from .. import _inference as inference
from .._data import InputFormat
from .._fields import Fields, StateCodec, downcast, unwrapped
from .._inference import (
    LIKELIEST,
    NO_CALIBRATION,
    Calibration,
    DecisionRule,
    FittedModel,
    FittedSource,
)
from .._kernels import Array
from .._lazy import pd
from .._linalg import indptr_from_lengths
from ..sequences import _Alphabet
from .hidden_markov import read_markov, write_markov
from .sources import read_groups
from .stream import (
    HingeState,
    read_density_state,
    read_first_rows,
    read_hinge_state,
    read_linear_state,
    read_weighted_state,
    write_first_rows,
    write_stream,
)

_NUMBERS = {np.dtype(code).name for code in "?bBhHiIlLqQefdg"}


def write_columns(input_format: InputFormat) -> dict[str, Any]:
    return {"n_features": int(input_format.n_features), "column_labels": input_format.labels}


def read_columns(fields: Fields) -> InputFormat:
    n_features = fields.count("n_features")
    labels = fields.array("column_labels", (n_features,)) if fields.has("column_labels") else None
    return InputFormat(n_features, labels)


def _write_convergence(model: Any) -> dict[str, Any]:
    convergence = {"n_iter": int(model.n_iter_), "converged": bool(model.converged_)}
    return {**convergence, "history": model.history_}


def _read_convergence(fields: Fields) -> dict[str, Any]:
    return {
        "n_iter_": fields.count("n_iter", 0),
        "converged_": fields.get("converged", bool),
        "history_": fields.array("history", (None,), "f"),
    }


def _write_layout(input_format: InputFormat) -> dict[str, Any]:
    # A wide frame has few types. Two sets of categories in different orders would compare equal.
    code_of_dtype: dict[Any, int] = {}
    dtypes: list[Any] = []
    codes = []
    for dtype in input_format.dtypes:
        key = id(dtype) if isinstance(dtype, pd.CategoricalDtype) else dtype
        codes.append(code_of_dtype.setdefault(key, len(dtypes)))
        if codes[-1] == len(dtypes):
            dtypes.append(dtype)
    return {
        "sparse": bool(input_format.is_sparse),
        "flat": bool(input_format.is_flat),
        "dtypes": dtypes,
        "dtype_of_column": downcast(np.array(codes, int)),
    }


def _read_layout(fields: Fields, columns: InputFormat) -> InputFormat:
    dtypes = fields.get("dtypes", list)
    others = (dtype for dtype in dtypes if not isinstance(dtype, np.dtype))
    fields.require(all(isinstance(t, pd.api.extensions.ExtensionDtype) for t in others), "dtypes")
    length = columns.n_features if dtypes or columns.labels is not None else 0
    codes = fields.integers("dtype_of_column", (length,), high=len(dtypes) - 1)
    kinds = [dtypes[code] for code in codes.tolist()]
    return replace(
        columns,
        is_sparse=fields.get("sparse", bool),
        dtypes=kinds,
        is_flat=fields.get("flat", bool),
    )


def is_compact(model: FittedModel) -> bool:
    """Whether some source's weights were rounded."""
    own = (source.family for source in model.sources)
    return any(isinstance(f, families.RoundedFamily) or getattr(f, "step", None) for f in own)


def _lone_pattern(model: FittedModel) -> Any:
    return getattr(model.sources[0].family, "pattern", None) if len(model.sources) == 1 else None


def _write_stream(model: Any) -> dict[str, Any]:
    if is_compact(fitted := model._fitted) or model._stream is None:
        return {}
    return write_stream(model._stream, _lone_pattern(fitted)) | write_first_rows(model._first_rows)


def _read_first_rows(fields: Fields, model: FittedModel) -> dict[str, Any]:
    n_classes = 1 if model.classes is None else len(model.classes)
    rows = read_first_rows(fields, n_classes, model.input_format.n_features)
    return {} if rows is None else {"_first_rows": rows}


def _read_stream(fields: Fields, model: FittedModel) -> Any:
    if "stream" not in fields:
        return None
    part, n_classes = fields.child("stream"), 1 if model.classes is None else len(model.classes)
    if "component_weights" in part:
        return read_density_state(part, n_classes, len(model.sources), len(model.intercepts))
    part.require(n_classes == len(model.intercepts), "intercepts")
    if "groups" in part:
        return read_weighted_state(part, n_classes, [len(s.theta) for s in model.sources])
    return read_hinge_state(part, n_classes, len(model.sources), _lone_pattern(model))


def density_attributes(
    model: FittedModel, sources: list[Any], logits: Array, stream: Any = None
) -> dict[str, Any]:
    """The fitted attributes of a mixture or a joint density classifier."""
    weights = np.exp(model.intercepts)
    attributes = {"_fitted": model, "_logits": logits, "sources_": sources, "weights_": weights}
    attributes["_stream"] = stream
    if model.classes is not None and model.component_offsets is not None:
        component_class = np.repeat(model.classes, np.diff(model.component_offsets))
        attributes |= {"classes_": model.classes, "component_class_": component_class}
    return attributes | model.input_format.attributes()


def _write_mixture(model: Any) -> dict[str, Any]:
    return {
        **write_columns(model._fitted.input_format),
        **_write_convergence(model),
        "layout": _write_layout(model._fitted.input_format),
        "sources": model.sources_,
        "log_weights": model._fitted.intercepts,
        "weight_logits": model._logits,
        **_write_stream(model),
    }


def _read_sources(fields: Fields, input_format: InputFormat, n_outputs: int) -> list[Any]:
    sources = fields.get("sources", list)
    fields.require(sources, "sources", "is empty")
    fitted = list(map(unwrapped, sources))
    for source in fitted:
        fields.require(isinstance(source, FittedSource), "sources")
        n_features = source.encoder.columns.n_features
        fields.require(n_features == input_format.n_features, "sources", "have other columns")
        fields.require(source.family.n_components == n_outputs, "sources")
    # Prediction lists the columns, even those that it does not read.
    fields.reserve(8 * input_format.n_features * len(sources))
    modeled = [s.encoder.columns.positions for s in fitted if not s.encoder.shares_columns]
    if len(modeled) > 1:
        fields.distinct("sources", np.concatenate(modeled))
    return sources


def _read_mixture(fields: Fields, _: Any, name: str = "Mixture", **classes: Any) -> dict[str, Any]:
    input_format = _read_layout(fields.child("layout"), read_columns(fields))
    log_weights = fields.floats("log_weights", (None,))
    fields.require(abs(np.exp(log_weights).sum() - 1) < 1e-4, "log_weights", "do not sum to 1")
    sources = _read_sources(fields, input_format, len(log_weights))
    model = FittedModel(name, input_format, list(map(unwrapped, sources)), log_weights, **classes)
    fields.require(all(hasattr(s.family, "log_pooled") for s in model.sources), "sources")
    if model.component_offsets is not None:
        fields.require(model.component_offsets[-1] == len(log_weights), "components_of_class")
        fields.reserve(classes["classes"].itemsize * len(log_weights))
    logits = fields.floats("weight_logits", log_weights.shape)
    stream = _read_stream(fields, model)
    attributes = density_attributes(model, sources, logits, stream)
    return attributes | _read_first_rows(fields, model) | _read_convergence(fields)


def _write_joint(model: Any) -> dict[str, Any]:
    scale, shifts = model._fitted.calibration
    return {
        **_write_mixture(model),
        "classes": model.classes_,
        "components_of_class": downcast(np.diff(model._fitted.component_offsets)),
        "generative_weight": float(model.generative_weight_),
        "loss": model.loss_,
        "unlabeled_used": bool(model.unlabeled_used_),
        "calibration": None if shifts is None else {"scale": float(scale), "offsets": shifts},
        "decision": None if (rule := model._fitted.rule) == LIKELIEST else rule._asdict(),
    }


def _read_rule(fields: Fields, n_classes: int) -> DecisionRule:
    if not ("decision" in fields and fields.has("decision")):
        return LIKELIEST
    part = fields.child("decision")
    threshold = part.number("threshold", 0) if part.has("threshold") else None
    part.require(threshold is None or (n_classes == 2 and threshold <= 1), "threshold")
    part.require((min_confidence := part.number("min_confidence", 0)) <= 1, "min_confidence")
    return DecisionRule(part.count("positive", 0, 1), threshold, min_confidence)


def _read_joint(fields: Fields, _: Any, name: str = "JointDensityClassifier") -> dict[str, Any]:
    classes, calibration = fields.labels("classes", 1), NO_CALIBRATION
    offsets = indptr_from_lengths(fields.integers("components_of_class", classes.shape, 1))
    if fields.has("calibration"):
        part = fields.child("calibration")
        calibration = Calibration(part.number("scale", 0), part.floats("offsets", classes.shape))
    return {
        **_read_mixture(
            fields,
            None,
            name,
            classes=classes,
            component_offsets=offsets,
            calibration=calibration,
            rule=_read_rule(fields, len(classes)),
        ),
        "generative_weight_": fields.number("generative_weight", 0),
        "loss_": fields.choice("loss", ("log", "squared_hinge")) if "loss" in fields else "log",
        "_held_out": None,
        "unlabeled_used_": fields.get("unlabeled_used", bool),
        "_held_out_accuracy": None,
    }


def _write_tuned(model: Any) -> dict[str, Any]:
    return {
        **_write_joint(model),
        "best_params": model.best_params_,
        "best_score": float(model.best_score_),
        "best_index": model.best_index_,
        "cv_results": model.cv_results_,
    }


def _read_tuned(fields: Fields, _: Any) -> dict[str, Any]:
    results, index = fields.get("cv_results", dict), None
    fields.require(len(set(map(len, results.values()))) == 1, "cv_results", "is no table")
    if fields.has("best_index"):
        index = fields.count("best_index", 0, len(next(iter(results.values()))) - 1)
    return {
        **_read_joint(fields, None, "JointDensityClassifierCV"),
        "best_params_": fields.get("best_params", dict),
        "best_score_": fields.get("best_score", float),
        "best_index_": index,
        "cv_results_": results,
    }


def multilabel_attributes(
    model: inference.MultiLabelModel,
    sources: list[Any],
    frequencies: Array,
    stream: HingeState | None,
) -> dict[str, Any]:
    """The fitted attributes of a `MultiLabelClassifier`."""
    attributes = {"_fitted": model, "sources_": sources, "classes_": model.classes}
    attributes |= {"label_frequencies_": frequencies, "_stream": stream}
    return attributes | model.input_format.attributes()


def _write_multilabel(model: Any) -> dict[str, Any]:
    fitted = model._fitted
    return {
        **write_columns(fitted.input_format),
        **_write_convergence(model),
        "layout": _write_layout(fitted.input_format),
        "classes": model.classes_,
        "sources": model.sources_,
        "intercepts": fitted.intercepts,
        "curve": fitted.curve._asdict(),
        "thresholds": fitted.thresholds,
        "label_format": fitted.label_format._asdict(),
        "label_frequencies": model.label_frequencies_,
        **_write_stream(model),
    }


def _read_multilabel(fields: Fields, _: Any) -> dict[str, Any]:
    input_format, classes = read_columns(fields), fields.labels("classes", 1)
    if "layout" in fields:
        input_format = _read_layout(fields.child("layout"), input_format)
    sources = _read_sources(fields, input_format, len(classes))
    fitted = list(map(unwrapped, sources))
    fields.require(
        all(isinstance(source.family, families.LabelScorer) for source in fitted), "sources"
    )
    curve, form = fields.child("curve"), fields.child("label_format")
    knots = curve.floats("knots", (None,))
    log_odds = curve.floats("log_odds", knots.shape)
    curve.require(len(knots) > 1 and (np.diff([knots, log_odds]) > 0).all(), "knots", "do not rise")
    thresholds = fields.array("thresholds", classes.shape, "f").astype(np.float64)
    fields.require(not np.isnan(thresholds).any(), "thresholds", "are not numbers")
    model = inference.MultiLabelModel(
        "MultiLabelClassifier",
        input_format,
        fitted,
        fields.floats("intercepts", classes.shape),
        classes,
        curve=inference.ProbabilityCurve(knots, log_odds),
        thresholds=thresholds,
        label_format=data.LabelFormat(
            form.choice("form", data.LABEL_FORMS), form.choice("dtype", _NUMBERS)
        ),
    )
    frequencies = fields.floats("label_frequencies", classes.shape)
    stream = _read_stream(fields, model)
    fields.require(stream is None or isinstance(stream, HingeState), "stream")
    attributes = multilabel_attributes(model, sources, frequencies, stream)
    attributes |= _read_first_rows(fields, model)
    return attributes | _read_convergence(fields) | {"_held_out_accuracy": None}


def linear_attributes(
    coefficients: inference.LinearCoefficients,
    input_format: InputFormat,
    classes: Array,
    stream: Any = None,
) -> dict[str, Any]:
    """The fitted attributes of a `LogLinearClassifier`. Merged coefficients stand for `coef_`."""
    groups, table, intercept = coefficients
    coef = {"coef_": table.T, "_merged": None} if groups is None else {"_merged": coefficients}
    others = {"intercept_": intercept, "classes_": classes, "_input_format": input_format}
    return coef | others | {"_stream": stream} | input_format.attributes()


def linear_coefficients(attributes: dict[str, Any]) -> inference.LinearCoefficients:
    """From a `LogLinearClassifier`'s `vars`, where `coef_` may have been assigned."""
    if "coef_" in attributes:
        return inference.LinearCoefficients(
            None, np.asarray(attributes["coef_"]).T, attributes["intercept_"]
        )
    merged: inference.LinearCoefficients = attributes["_merged"]
    return merged._replace(intercept=attributes["intercept_"])


def linear_model(attributes: dict[str, Any]) -> FittedModel:
    """The `FittedModel` of a `LogLinearClassifier`, from its `vars`."""
    coefficients = linear_coefficients(attributes)
    return coefficients.fitted_model(attributes["_input_format"], attributes["classes_"])


def _write_linear(model: Any) -> dict[str, Any]:
    groups, table, intercept = linear_coefficients(vars(model))
    return {
        **write_columns(model._input_format),
        **_write_convergence(model),
        "classes": model.classes_,
        "coef": table.T,
        "row_of_column": None if groups is None else downcast(groups.group_of),
        "intercept": np.asarray(intercept),
        **write_stream(model._stream),
    }


def n_scores(classes: Array) -> int:
    """The number of score columns: two classes share one log-odds."""
    return 1 if len(classes) == 2 else len(classes)


def _read_linear(fields: Fields, _: Any) -> dict[str, Any]:
    input_format, classes = read_columns(fields), fields.labels("classes", 1)
    n_features, groups = input_format.n_features, None
    merged = "row_of_column" in fields and fields.has("row_of_column")
    table = fields.floats("coef", (n_scores(classes), None if merged else n_features), None).T
    if merged:
        groups, table = read_groups(fields, n_features, len(table)), table.copy()
    intercept = fields.floats("intercept", (n_scores(classes),), None)
    coefficients = inference.LinearCoefficients(groups, table, intercept)
    stream = None
    if "stream" in fields:
        stream = read_linear_state(fields.child("stream"), len(classes), n_features)
    attributes = linear_attributes(coefficients, input_format, classes, stream)
    return attributes | _read_convergence(fields)


def _write_sequence_model(model: Any) -> dict[str, Any]:
    return {**_write_convergence(model), "alphabet": model._alphabet, "logits": model.parameters_}


def _read_sequence_model(fields: Fields, alphabet: _Alphabet, n_parameters: int) -> dict[str, Any]:
    logits = fields.floats("logits", (n_parameters,))
    fields.reserve(8 * logits.nbytes)
    return {**_read_convergence(fields), "_alphabet": alphabet.name, "parameters_": logits}


def _write_hmm(model: Any) -> dict[str, Any]:
    return {
        **_write_sequence_model(model),
        **write_markov(model._n_states, model._lengths, model._length_shares),
    }


def _read_hmm(fields: Fields, _: Any) -> dict[str, Any]:
    alphabet = _Alphabet(fields.get("alphabet", str))
    n, lengths, frequencies = read_markov(fields)
    return {
        **_read_sequence_model(fields, alphabet, n * (1 + n + len(alphabet))),
        "_n_states": n,
        "_lengths": lengths,
        "_length_shares": frequencies,
    }


def _write_profiles(model: Any) -> dict[str, Any]:
    return {
        **_write_sequence_model(model),
        "lengths": downcast(model.lengths_),
        "background": model.background_,
        "mean_length": float(model._mean_length),
    }


def _read_profiles(fields: Fields, _: Any) -> dict[str, Any]:
    alphabet = _Alphabet(fields.get("alphabet", str))
    lengths = fields.integers("lengths", (None,), 1, families.MAX_PROFILE_COLUMNS)
    fields.require(len(lengths), "lengths", "is empty")
    background = fields.floats("background", (len(alphabet),))
    fields.require((background > 0).all() and abs(background.sum() - 1) < 1e-3, "background")
    # A weight, the emissions, and nine transitions per node, less three at each end.
    n_parameters = int((1 + lengths * len(alphabet) + 9 * (lengths + 1) - 6).sum())
    return {
        **_read_sequence_model(fields, alphabet, n_parameters),
        "lengths_": lengths,
        "background_": background,
        "_mean_length": fields.number("mean_length", 1e-300),
    }


_STREAM = "_stream", "_first_rows"
MIXTURE_STATE = StateCodec(
    "n_features_in_",
    _write_mixture,
    _read_mixture,
    ("_fitted", "_logits", "_held_out_accuracy", "_held_out", *_STREAM, "_deferred"),
)
JOINT_STATE = MIXTURE_STATE._replace(write=_write_joint, read=_read_joint)
TUNED_STATE = MIXTURE_STATE._replace(write=_write_tuned, read=_read_tuned)
MULTILABEL_STATE = StateCodec(
    "_fitted", _write_multilabel, _read_multilabel, ("_fitted", "_held_out_accuracy", *_STREAM)
)
LINEAR_STATE = StateCodec(
    "_input_format", _write_linear, _read_linear, ("_input_format", "_merged", "coef_", "_stream")
)
HMM_STATE = StateCodec(
    "_alphabet", _write_hmm, _read_hmm, ("_alphabet", "_n_states", "_lengths", "_length_shares")
)
PROFILE_STATE = StateCodec(
    "_alphabet", _write_profiles, _read_profiles, ("_alphabet", "_mean_length")
)
