"""The model file's name for each class of estimator. A class is imported only when it is needed."""

import inspect
from importlib import import_module
from typing import Any

from .._state import (
    JOINT_STATE,
    LINEAR_STATE,
    MIXTURE_STATE,
    MULTILABEL_STATE,
    SOURCE_STATES,
    TUNED_STATE,
)
from ..text import VECTORIZER_STATE

KINDS = {
    "vectorizer": "djcore.text.Vectorizer",
    **{name: f"djcore.sources.{name.title().replace('_', '')}" for name in SOURCE_STATES},
    "mixture": "djcore.Mixture",
    "joint_density": "djcore.JointDensityClassifier",
    "joint_density_cv": "djcore.JointDensityClassifierCV",
    "multi_label": "djcore.MultiLabelClassifier",
    "log_linear": "djcore.LogLinearClassifier",
    "hmm": "djcore.HMM",
    "profile_hmm": "djcore.ProfileHMM",
    "fisher_features": "djcore.FisherFeatures",
    "fisher_classifier": "djcore.FisherKernelClassifier",
    "kernel_logistic": "djcore.KernelLogisticRegression",
    "pipeline": "sklearn.pipeline.Pipeline",
    "frozen": "sklearn.frozen.FrozenEstimator",
}
#: The kinds that have a `FittedModel`. `PREDICTOR_STATES` adds the kinds of their parts.
WITH_FITTED_MODEL = {
    "mixture": MIXTURE_STATE,
    "joint_density": JOINT_STATE,
    "joint_density_cv": TUNED_STATE,
    "multi_label": MULTILABEL_STATE,
    "log_linear": LINEAR_STATE,
}
PREDICTOR_STATES = {**WITH_FITTED_MODEL, **SOURCE_STATES, "vectorizer": VECTORIZER_STATE}
_COMMON_SETTINGS = "tol max_iter n_jobs random_state verbose checkpoint checkpoint_every"
_JOINT_SETTINGS = (
    f"{_COMMON_SETTINGS} sources n_components generative_weight C alpha margin missing unlabeled "
    "solver n_init class_weight loss sparse_weights calibration half_life max_features max_weights"
)
# Listed, so that a file can be checked without importing the classes. A test compares the two.
_SETTINGS = {
    "mixture": f"{_COMMON_SETTINGS} sources n_components alpha n_init warm_start "
    "half_life max_features max_weights",
    "joint_density": f"{_JOINT_SETTINGS} warm_start",
    "joint_density_cv": f"{_JOINT_SETTINGS} cv scoring time_budget",
    "multi_label": f"{_COMMON_SETTINGS} sources C half_life max_features max_weights",
    "log_linear": f"{_COMMON_SETTINGS} C solver class_weight warm_start half_life",
    "multinomial": "columns damping",
    "bernoulli": "columns binarize damping",
    "poisson": "columns",
    "embedding": "columns encoder",
    "text": "columns vectorizer damping",
    "categorical": "columns categories bins penalty",
    "gaussian": "columns covariance",
    "dirichlet": "columns",
    "hidden_markov": "columns n_states alphabet",
    "vectorizer": "analyzer ngram_range char_range min_df max_df max_features stop_words lowercase "
    "counts binary sublinear_tf use_idf smooth_idf norm dtype n_jobs",
}
_BY_CLASS_NAME = {path.rpartition(".")[2]: name for name, path in KINDS.items()}
# Later releases of scikit-learn may add arguments, which the format must not follow.
_PIPELINE_ARGUMENTS = ("steps", "memory", "verbose", "transform_input")


def estimator_class(name: str) -> Any:
    module, _, class_name = KINDS[name].rpartition(".")
    return getattr(import_module(module), class_name)


def kind_name(value: Any) -> str | None:
    """The value's key in `KINDS`. None for any other class, subclasses included."""
    name = _BY_CLASS_NAME.get(type(value).__name__)
    return name if name and type(value) is estimator_class(name) else None


def arguments(kind: type) -> dict[str, Any]:
    """The settings that a file holds of a class, with their defaults."""
    found = inspect.signature(kind).parameters
    names = _PIPELINE_ARGUMENTS if kind.__name__ == "Pipeline" else found
    return {name: found[name].default for name in names}


def setting_names(name: str) -> list[str]:
    """The settings that a file may hold for this kind of estimator."""
    return _SETTINGS[name].split() if name in _SETTINGS else [*arguments(estimator_class(name))]


def pipeline_steps(estimator: Any) -> list[Any]:
    """The steps of nested pipelines, flattened and without passthroughs; or the estimator alone."""
    steps = [s for _, s in getattr(estimator, "steps", ()) if s not in (None, "passthrough")]
    return [inner for step in steps for inner in pipeline_steps(step)] or [estimator]
