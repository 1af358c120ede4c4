import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from djcore import (
    JointDensityClassifier,
    JointDensityClassifierCV,
    LogLinearClassifier,
    Mixture,
    MultiLabelClassifier,
)
from djcore.sources import Bernoulli, Gaussian

from ..helpers import corpus, documents

#: These take no notice of the tags, and give a y that is no 0/1 matrix or want a flat answer.
ONE_LABEL_A_ROW = """
    classifier_data_not_an_array classifier_not_supporting_multiclass classifiers_classes
    classifiers_one_label classifiers_one_label_sample_weights classifiers_train
    decision_proba_consistency estimator_sparse_array estimator_sparse_matrix estimators_dtypes
    fit2d_1feature fit2d_1sample sample_weights_not_an_array sample_weights_not_overwritten
    sample_weights_pandas_series sample_weights_shape
"""


def expected_failures(estimator):
    settings, causes = estimator.get_params(), {}
    is_multilabel = isinstance(estimator, MultiLabelClassifier)
    is_hinge = settings.get("loss") == "squared_hinge"
    if estimator.__sklearn_tags__().input_tags.positive_only:
        # The models with Gaussian sources pass both.
        names = "decision_proba_consistency class_weight_classifiers"
        causes[names] = "it ignores the positive_only tag and passes negative counts"
    if is_hinge or settings.get("sparse_weights") is True:
        causes["estimators_pickle"] = "sparse weights take missing values only in prediction"
    if is_hinge or is_multilabel:
        names = " ".join(f"sample_weight_equivalence_on_{x}_data" for x in ("dense", "sparse"))
        causes[names] = "as for LinearSVC, the two fits agree only as far as they converge"
    if is_multilabel:
        causes[ONE_LABEL_A_ROW] = "it is for one label a row"
    return {f"check_{name}": cause for names, cause in causes.items() for name in names.split()}


SOURCES = ["multinomial", "bernoulli", "categorical", "gaussian", "poisson", "infer"]
SOURCES += [Gaussian(covariance="tied"), Gaussian(covariance="full")]


@parametrize_with_checks(
    [
        LogLinearClassifier(),
        *(JointDensityClassifier(source) for source in SOURCES),
        JointDensityClassifier(loss="squared_hinge"),
        JointDensityClassifier(loss="log", sparse_weights=True),
        *(MultiLabelClassifier(source) for source in ("multinomial", "gaussian", "categorical")),
        # It reads the columns as the classifier does, so one source of each set of tags will do.
        *(Mixture(source) for source in ("multinomial", "categorical", "gaussian", "infer")),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_pipeline_in_a_parallel_search(make):
    texts, y = documents(length=60)
    pipeline = make_pipeline(TfidfVectorizer(), make())
    grid = {f"{pipeline.steps[-1][0]}__C": [1, 10]}
    parallel, serial = (GridSearchCV(pipeline, grid, cv=3, n_jobs=n).fit(texts, y) for n in (2, 1))
    assert parallel.best_score_ > 0.85
    assert_array_equal(
        parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"]
    )


@pytest.mark.parametrize("inner", ["groups", "alias", "requested", "no groups"])
def test_groups_are_routed_to_the_splitter_that_requests_them(inner):
    (X, y), groups, seen = corpus(n_rows=48, n_words=20), np.arange(48) // 4, []

    class Splitter(GroupKFold if inner in ("groups", "alias") else KFold):
        def split(self, X, y=None, groups=None):
            seen.append(groups)
            return KFold(2).split(X)

    with sklearn.config_context(enable_metadata_routing=True):
        model = JointDensityClassifierCV(cv=Splitter(), C=1, alpha=1, n_components=1, n_jobs=1)
        params = {"groups": groups}
        if inner == "alias":
            model.cv.set_split_request(groups="site")
            params["site"] = groups = -groups
        elif inner == "requested":
            model.set_fit_request(groups=True)
        found = cross_validate(
            model, X, y, cv=GroupKFold(2), params=params, return_indices=True, error_score="raise"
        )
    for given, train in zip(seen, found["indices"]["train"], strict=True):
        assert_array_equal(given, None if inner == "no groups" else groups[train])


def test_a_sources_settings_can_be_searched():
    search = GridSearchCV(
        JointDensityClassifier(Bernoulli()), {"sources__binarize": [999, 0]}, cv=3
    )
    assert search.fit(*corpus(length=60)).best_params_ == {"sources__binarize": 0}


def test_one_vs_rest(make):
    X, y = corpus(n_rows=300, length=60)
    targets = np.c_[y == 0, y > 0, y == 2].astype(int)
    model = OneVsRestClassifier(make()).fit(X[:200], targets[:200])
    assert (model.predict(X[200:]) == targets[200:]).mean() > 0.9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pickle(make, dtype):
    X, y = corpus()
    model = make().fit(X.astype(dtype), y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))
