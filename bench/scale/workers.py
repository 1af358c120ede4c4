"""All of reddit, from strings, on two Dask workers and on one of them."""

from __future__ import annotations

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster, wait

from djcore import JointDensityClassifier

from .. import datasets
from ..race import lap
from ..report import figures, percent, table


def _fit(titles: pd.DataFrame, n_workers: int) -> tuple[float, JointDensityClassifier]:
    workers = {"n_workers": n_workers, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        LocalCluster(**workers, dashboard_address=None, silence_logs=50) as cluster,
        Client(cluster),
    ):
        wait(frame := dd.from_pandas(titles, npartitions=2).persist())
        # The workers' imports are no part of a fit.
        few = dd.from_pandas(titles[:2000], npartitions=2)
        JointDensityClassifier("text").fit(few.text, few.label)
        model = JointDensityClassifier("text", n_jobs=1)
        return lap(f"{n_workers} workers", lambda: model.fit(frame.text, frame.label))


def run() -> None:
    texts, labels = datasets.columns(*(f"reddit-train-{k}.tsv.gz" for k in range(1, 5)))
    titles = pd.DataFrame({"text": texts, "label": labels})
    test = datasets.columns("reddit-test.tsv.gz")
    fits = {n_workers: _fit(titles, n_workers) for n_workers in (1, 2)}
    rows = [
        [n_workers, percent(model.score(*test)), figures(seconds), figures(fits[1][0] / seconds)]
        for n_workers, (seconds, model) in fits.items()
    ]
    table("Reddit on Dask", ["Workers of one thread", "Accuracy (%)", "Seconds", "Speed-up"], rows)
