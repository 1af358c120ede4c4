"""The search's record, in the form of `GridSearchCV`'s."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._fitting import HeldOutPredictions
from .space import SEARCHED, Candidate
from .trials import Trials


def cv_results(trials: Trials, best: Candidate) -> dict[str, Any]:
    """The search's fitted attributes: its table, its best, and that one's predictions."""
    tried, runs = list(trials.results), list(trials.results.values())
    scores = np.full((len(tried), len(trials.folds)), np.nan)
    for row, outcomes in zip(scores, runs, strict=True):
        row[: len(outcomes)] = [outcome.score for outcome in outcomes]

    def each(field: str, summary: Callable[[Any], Any] = np.mean) -> Any:
        return np.array([summary([getattr(o, field) for o in outcomes]) for outcomes in runs])

    # A candidate that was dropped early is ranked by how it did beside the best, on the same folds.
    index = tried.index(best) if tried else None
    gaps = np.ma.masked_invalid(scores[index or slice(1)] - scores)
    behind = np.where(np.arange(len(tried)) == index, -np.inf, gaps.mean(axis=1).filled(np.inf))
    params = [outcomes[0].params for outcomes in runs]
    results: dict[str, Any] = {"params": params}
    for name in (*SEARCHED, "class_weight", "loss"):
        results[f"param_{name}"] = np.fromiter((p[name] for p in params), object, len(params))
    results["param_features"] = np.array([candidate.features for candidate in tried], object)
    results["param_unlabeled"] = np.array([candidate.unlabeled for candidate in tried], bool)
    results.update({f"split{k}_test_score": column for k, column in enumerate(scores.T)})
    results.update(
        mean_test_score=each("score"),
        std_test_score=each("score", np.std),
        rank_test_score=np.argsort(np.argsort(behind, kind="stable")) + 1,
        mean_test_accuracy=each("accuracy"),
        mean_fit_time=each("seconds"),
        n_folds=np.array([len(outcomes) for outcomes in runs]),
    )
    score = np.nan if index is None else float(results["mean_test_score"][index])
    parts = [outcome.predictions for outcome in trials.results.get(best, [])]
    held_out = HeldOutPredictions.joined(parts) if parts else None
    return {
        "cv_results_": results,
        "best_index_": index,
        "best_score_": score,
        "_held_out": held_out,
    }
