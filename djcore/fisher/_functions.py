from typing import Any

from .._kernels import Array, ThreadPool, check_jobs
from .._settings import check_choice
from ._densities import score_function, to_native
from ._information import check_settings, feature_map
from ._rows import indexable
from ._vectors import FisherScores


def _n_jobs_of(model: Any) -> int | None:
    return check_jobs(getattr(model, "n_jobs", -1))


def fisher_scores(model: Any, X: Any, *, target: str = "density") -> FisherScores:
    """Each row's gradient in the model's `parameters_`.

    Parameters
    ----------
    model : a fitted density
    X : rows, as the model takes them
        For a mixture, also a list of arrays of rows: each then gets the mean of its rows' scores.
    target : {"density", "log_odds"}, default="density"
        Differentiate `score_samples`, or the log-odds of a model with two classes or a profile.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator of shape (rows, parameters)
        It also has `toarray()`, and `U[rows]` selects rows.
    """
    check_choice("target", target, ("density", "log_odds"))
    density = score_function(model)
    with ThreadPool(_n_jobs_of(density.model)):
        vectors = density.scores(indexable(X), odds=target == "log_odds", whitened=False)
    return FisherScores(vectors, _n_jobs_of(density.model))


def fisher_kernel(
    model: Any,
    X: Any,
    Y: Any = None,
    *,
    information: str = "auto",
    target: str = "density",
    reference: Any = None,
) -> Array:
    """``U(X) @ inverse(I) @ U(Y).T``, for a fitted density's scores U and information I.

    Parameters
    ----------
    model : a fitted density
    X, Y : rows, as the model takes them
        Y defaults to X.
    information : {"auto", "complete", "diagonal", "empirical", "identity"}, default="auto"
        "complete" is in closed form, with each row's component or path taken as seen, and
        "diagonal" is its diagonal. "empirical" is the full matrix, from seeded samples of the
        model or from `reference`. "auto" is "complete", or "empirical" if `reference` is given.
    target : {"density", "log_odds"}, default="density"
        "log_odds" gives the TOP kernel: that of the log-odds' gradients, plus the product of the
        two rows' log-odds.
    reference : rows, optional

    Returns
    -------
    ndarray of shape (rows of X, rows of Y)
    """
    check_settings(information, target)
    model = to_native(model)
    with ThreadPool(_n_jobs_of(model)):
        features = feature_map(model, information, target, reference)
        left = features(indexable(X))
        if Y is not None:
            return left.gram(features(indexable(Y)))
        K = left.gram(left)
    # Rounding differs between the two triangles, and other libraries check for symmetry.
    for i in range(1, len(K)):
        K[i, :i] = K[:i, i]
    return K
