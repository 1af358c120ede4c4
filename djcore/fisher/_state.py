"""The fitted state of `djcore.fisher`'s estimators, as the model file's fields."""

from typing import Any

import numpy as np

from .._families import SparseMultinomialFamily, TableFamily
from .._fields import Fields, StateCodec, downcast, unwrapped
from .._inference import Calibration
from .._kernels import ThreadPool, check_jobs
from .._lazy import issparse, pd, sparse
from .._linalg import DenseMatrix, HuffmanTree, SparseMatrix
from .._state import n_scores, read_columns, write_columns
from ..models import Differentiable, SequenceModel
from ..sources import Multinomial
from ._base import classifier_features, map_attributes
from ._densities import unfrozen
from ._hinge import HingeRule
from ._information import INFORMATION_KINDS, FeatureMap
from ._kernel import Kernel, KernelExpansion
from ._proteins import ProteinMap, is_protein_hmm
from ._stacking import StackingWeights
from ._words import WordMap, WordScaling, is_word_mixture


def _score_widths(model: Any) -> list[int]:
    """The number of columns in each block of a density's scores."""
    if isinstance(model, SequenceModel):
        return [len(model.parameters_)]
    families = [source.family for source in model._fitted.sources]
    sizes = [
        len(f.groups.group_of) * f.n_components if isinstance(f, TableFamily) else f.size
        for f in families
    ]
    return [size for size in (*sizes, len(model.weights_)) if size]


def _check_map(fields: Fields, features: FeatureMap) -> list[tuple[int, int]]:
    """Check a map from a file, and give (n_columns, n_components) for each block of features."""
    model, factor = features.model, features.factor
    known = isinstance(model, Differentiable | SequenceModel)
    fields.require(known and hasattr(model, "n_iter_"), "model", "is no fitted density")
    if isinstance(features, WordMap):
        fields.reserve(32 * sum(_score_widths(model)))
        return [(features.width, 1)]
    widths = _score_widths(model)
    fields.reserve(32 * sum(widths))
    if isinstance(features, ProteinMap):
        fields.require(is_protein_hmm(model), "model", "is no profile of proteins")
        widths = [features.width]
    elif factor is not None:
        fields.require(set(factor.shape) == {sum(widths)}, "factor")
        widths = [sum(widths)] if factor.ndim == 2 else widths
    n_components = len(getattr(model, "weights_", [0]))
    return [(width, n_components) for width in widths] + [(1, 1)] * features.odds


def _write_maps(model: Any) -> dict[str, Any]:
    given = unfrozen(model.model)
    return {
        "information": model.information_,
        "target": "log_odds" if model._feature_maps[0].odds else "density",
        "densities": [
            {"model": None if m.model is given else m.model, "factor": m.factor, **_write_words(m)}
            for m in model._feature_maps
        ],
    }


def _write_words(features: FeatureMap) -> dict[str, Any]:
    if not isinstance(features, WordMap):
        return {}
    scalings = [scaling._asdict() for scaling in features.scalings]
    return {"scalings": scalings, "pooled_weight": features.pooled_weight}


def _read_words(fields: Fields, model: Any) -> WordMap:
    is_fitted = hasattr(model, "n_iter_")
    fields.require(is_fitted and is_word_mixture(model), "model", "is no mixture of multinomials")
    scalings = [
        WordScaling(part.number("power", 1e-3), part.number("smoothing", 1e-12))
        for part in fields.children("scalings")
    ]
    fields.require(len(scalings) == len(model.sources_), "scalings")
    fields.require(all(scaling.power <= 1 for scaling in scalings), "scalings", "are out of range")
    pooled_weight = fields.number("pooled_weight", 0)
    fields.require(pooled_weight <= 1, "pooled_weight", "is out of range")
    return WordMap(model, scalings, pooled_weight)


def _read_maps(
    fields: Fields, settings: dict[str, Any], extra: tuple[str, ...] = ()
) -> tuple[dict[str, Any], list[tuple[int, int]]]:
    """The attributes, and the blocks' sizes, against which a file's other fields are checked."""
    information = fields.choice("information", INFORMATION_KINDS + extra)
    odds = fields.choice("target", ("density", "log_odds")) == "log_odds"
    fields.require(not (odds and information in extra), "target")
    shape = {"diagonal": (None,), "empirical": (None, None)}.get(information)
    maps: list[FeatureMap] = []
    sizes = []
    for part in fields.children("densities"):
        model = part.get("model") if part.has("model") else unfrozen(settings["model"])
        factor = part.floats("factor", shape) if shape else part.get("factor", type(None))
        if information == "words":
            maps.append(_read_words(part, model))
        elif information == "protein":
            maps.append(ProteinMap(model))
        else:
            maps.append(FeatureMap(model, information, odds, factor))
        # A pickle may hold a user's density, whose sizes are unknown.
        if not fields.trusted:
            sizes += _check_map(part, maps[-1])
    fields.require(maps, "densities", "is empty")
    return map_attributes(maps), sizes


def _write_features(model: Any) -> dict[str, Any]:
    trees = model._trees and [
        tree and {"leaves": downcast(tree.leaves), "parents": downcast(tree.parents)}
        for tree in model._trees
    ]
    return {**_write_maps(model), "min_posterior": float(model.min_posterior_), "trees": trees}


def _read_tree(fields: Fields) -> HuffmanTree:
    """Nodes 2j and 2j + 1 have the j-th parent. The kernels rely on the parents' order."""
    leaves = fields.integers("leaves", (None,))
    parents = fields.integers("parents", (len(leaves) - 1,))
    nodes = np.sort(np.concatenate([leaves, parents]))
    ordered = (np.diff(parents) > 0).all() and (parents > 2 * np.arange(len(parents)) + 1).all()
    fields.require(ordered and (nodes == np.arange(len(nodes))).all(), "parents", "make no tree")
    return HuffmanTree(leaves, parents)


def _read_features(fields: Fields, settings: dict[str, Any]) -> dict[str, Any]:
    fitted, sizes = _read_maps(fields, settings)
    trees = None
    if fields.has("trees"):
        given = fields.get("trees", list)
        trees = [None if t is None else _read_tree(fields.nested("trees", t)) for t in given]
        fields.require(len(trees) == len(sizes), "trees")
        for tree, (width, n_components) in zip(trees, sizes, strict=False):
            fields.require(tree is None or len(tree.leaves) == width // n_components, "trees")
    return {
        **fitted,
        "min_posterior_": fields.number("min_posterior", 0),
        "_trees": trees,
        # A pickle holds this attribute itself, and its value wins.
        "_n_features_out": sum(width for width, _ in sizes),
    }


def _write_expansion(model: Any, support: Any) -> dict[str, Any]:
    kernel, indices, weights, intercept = model._expansion
    return {
        "classes": model.classes_,
        "kernel": kernel.name,
        "gamma": float(kernel.gamma),
        "degree": int(kernel.degree),
        "weights": weights,
        "intercept": intercept,
        "dual_coef": model.dual_coef_,
        "support": None if indices is None else {"numbers": downcast(indices), "rows": support},
        "rank": model.rank_,
        "n_iter": int(model.n_iter_),
        "converged": bool(model.converged_),
    }


def _read_expansion(fields: Fields, n_features: int) -> tuple[dict[str, Any], Any]:
    """The attributes, and the training rows that prediction needs."""
    classes = fields.labels("classes", 1)
    name, n_outputs = fields.choice("kernel", ("linear", "poly", "rbf")), n_scores(classes)
    kernel = Kernel(name, fields.number("gamma", 0), fields.count("degree"))
    dual = fields.floats("dual_coef", (n_outputs, None))
    indices = rows = None
    if fields.has("support"):
        support = fields.child("support")
        indices, rows = (
            support.integers("numbers", (None,), 0, dual.shape[1] - 1),
            support.get("rows"),
        )
        n_samples = rows.shape[0] if hasattr(rows, "shape") else len(rows)
        support.require(0 < len(indices) == n_samples, "rows")
    fields.require(indices is not None or name == "linear", "support", "is missing")
    weights = fields.floats("weights", (n_features if indices is None else len(indices), n_outputs))
    expansion = KernelExpansion(kernel, indices, weights, fields.floats("intercept", (n_outputs,)))
    fitted = {
        "classes_": classes,
        "dual_coef_": dual,
        "intercept_": expansion.intercept,
        "rank_": fields.count("rank") if fields.has("rank") else None,
        "n_iter_": fields.count("n_iter", 0),
        "converged_": fields.get("converged", bool),
        "_expansion": expansion,
    }
    return fitted, rows


def _write_logistic(model: Any) -> dict[str, Any]:
    support = None if model._support is None else model._support.unwrap()
    return {**write_columns(model._input_format), **_write_expansion(model, support)}


def _read_logistic(fields: Fields, settings: dict[str, Any]) -> dict[str, Any]:
    columns = read_columns(fields)
    fitted, rows = _read_expansion(fields, columns.n_features)
    if rows is not None:
        fields.require(isinstance(rows, np.ndarray | sparse.csr_array), "support")
        rows = SparseMatrix.of(rows) if issparse(rows) else DenseMatrix(rows)
        fields.require(rows.shape[1:] == (columns.n_features,), "support")
        real = rows.values.dtype in (np.float32, np.float64)
        fields.require(real and np.isfinite(rows.values).all(), "support", "is not finite")
    return {"_input_format": columns, **columns.attributes(), **fitted, "_support": rows}


def _write_hinge(model: Any) -> dict[str, Any]:
    source, intercepts, (scale, offsets) = model._hinge
    return {
        "classes": model.classes_,
        "source": source,
        "intercepts": intercepts,
        "scale": float(scale),
        "offsets": offsets,
        "n_iter": int(model.n_iter_),
        "converged": bool(model.converged_),
    }


def _read_hinge(fields: Fields, n_features: int) -> dict[str, Any]:
    classes, source = fields.labels("classes", 1), fields.get("source", Multinomial)
    family = getattr(unwrapped(source), "family", None)
    fields.require(isinstance(family, SparseMultinomialFamily), "source", "has no sparse weights")
    shape = len(source._fitted.family.groups.group_of), source._fitted.family.n_components
    fields.require(shape == (n_features, len(classes)), "source")
    calibration = Calibration(fields.number("scale", 0), fields.floats("offsets", classes.shape))
    rule = HingeRule(source, fields.floats("intercepts", classes.shape), calibration)
    convergence = {
        "n_iter_": fields.count("n_iter", 0),
        "converged_": fields.get("converged", bool),
    }
    return rule.attributes(classes) | convergence


def _write_classifier(model: Any) -> dict[str, Any]:
    if model._hinge is not None:
        return {**_write_maps(model), "hinge": _write_hinge(model)}
    rows = model._support_rows
    # A file holds only pandas' frames. A user's density, in a pickle, must get its own type back.
    known = isinstance(model.models_[0], Differentiable | SequenceModel)
    if known and hasattr(rows, "columns") and not isinstance(rows, pd.DataFrame):
        names = getattr(rows, "column_names", rows.columns)
        rows = pd.DataFrame({name: np.asarray(rows[name]) for name in names})
    return {
        **_write_maps(model),
        **_write_expansion(model, rows),
        "normalize": bool(model._normalize),
        "odds_weight": float(model.odds_weight_),
        "blend": model._stacking and model._stacking._asdict(),
    }


def _read_classifier(fields: Fields, settings: dict[str, Any]) -> dict[str, Any]:
    maps, sizes = _read_maps(fields, settings, ("protein", "words"))
    width = sum(width for width, _ in sizes)
    if "hinge" in fields:
        fields.require(maps["information_"] == "words", "hinge")
        return maps | _read_hinge(fields.child("hinge"), width)
    (fitted, rows), stacking = _read_expansion(fields, width), None
    if fields.has("blend"):
        part = fields.child("blend")
        stacking = StackingWeights(
            part.number("kernel"), part.number("odds"), part.number("intercept")
        )
        fields.require(len(fitted["classes_"]) == 2, "blend")
        fields.require(hasattr(maps["models_"][0], "log_odds"), "blend")
    if rows is not None and not fields.trusted:
        n_samples, first = len(fitted["_expansion"].weights), maps["models_"][0]
        if isinstance(first, SequenceModel):
            fields.reserve(min(8 * n_samples * width, max(settings["memory"], 256) * 2**20))
        else:
            fields.reserve(64 * n_samples * len(first.weights_) * len(maps["models_"]))
    normalize, memory, support = fields.get("normalize", bool), settings["memory"], None
    # The rows pass through the same checks as a caller's.
    with ThreadPool(check_jobs(settings["n_jobs"])):
        if rows is not None:
            support = classifier_features(maps["_feature_maps"], rows, normalize, memory)
    return {
        **maps,
        **fitted,
        "gamma_": fitted["_expansion"].kernel.gamma,
        "odds_weight_": fields.number("odds_weight", 0),
        "_hinge": None,
        "_normalize": normalize,
        "_stacking": stacking,
        "_support_rows": rows,
        "_support": support,
    }


FEATURES_STATE = StateCodec(
    "_feature_maps", _write_features, _read_features, ("_feature_maps", "_trees")
)
FISHER_CLASSIFIER_STATE = StateCodec(
    "_feature_maps",
    _write_classifier,
    _read_classifier,
    (
        "_feature_maps",
        "_expansion",
        "_hinge",
        "_normalize",
        "_stacking",
        "_support_rows",
        "_support",
        "dual_coef_",
    ),
)
KERNEL_LOGISTIC_STATE = StateCodec(
    "_expansion",
    _write_logistic,
    _read_logistic,
    ("_expansion", "_support", "_input_format", "dual_coef_"),
)
