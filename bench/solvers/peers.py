"""The peers at their default settings, on as many threads as djcore has."""

from __future__ import annotations

from dataclasses import replace

from ..machine import THREADS
from .estimator import Estimator
from .liblinear import Liblinear

# It computes in float64 alone, and so gets its data in that.
SVC = Estimator("LinearSVC", {"random_state": 0}, path="sklearn.svm.LinearSVC", dtype="float64")
SVC_THREADS = replace(SVC, name="LinearSVC, a class a thread", class_threads=THREADS)
SGD = Estimator(
    "SGDClassifier",
    {"n_jobs": THREADS, "random_state": 0},
    path="sklearn.linear_model.SGDClassifier",
)
LOGISTIC = Estimator(
    "LogisticRegression",
    {"max_iter": 10_000, "random_state": 0},
    path="djcore._sklearn.logistic_regression",
)
COMPLEMENT_NB = Estimator("ComplementNB", path="sklearn.naive_bayes.ComplementNB")
MULTINOMIAL_NB = Estimator("MultinomialNB", path="sklearn.naive_bayes.MultinomialNB")

LIBLINEAR_SVM = Liblinear("LIBLINEAR -s 1", {"s": 1, "m": THREADS})
LIBLINEAR_NEWTON = Liblinear("LIBLINEAR -s 0", {"s": 0, "m": THREADS})
# This solver has no threads.
LIBLINEAR_DUAL = Liblinear("LIBLINEAR -s 7", {"s": 7})

# Snap ML needs more passes over rows that are ordered by class.
SNAP_SVM = Estimator(
    "Snap ML SVM",
    {"loss": "squared_hinge", "n_jobs": THREADS},
    path="snapml.SupportVectorMachine",
    shuffled=True,
)
SNAP_LOGISTIC = Estimator(
    "Snap ML logistic", {"n_jobs": THREADS}, path="snapml.LogisticRegression", shuffled=True
)
