import json
import re
import socket
import sys
from dataclasses import asdict
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture

from bench import datasets, downloads, loglinear, publish, race, report, results, summary, toys
from bench.__main__ import PARTS, QUICK, main
from bench.objectives import Logistic, gaussian_log_likelihood
from bench.options import Options, options
from bench.roofline.model import Work, floor, traffic
from bench.solvers import Estimator, Liblinear, ours
from djcore._sklearn import logistic_regression

from .helpers import ROOT, corpus


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """No data and no network; and the options are put back afterwards."""
    for name, value in asdict(Options(quick=True, repeats=3)).items():
        monkeypatch.setattr(options, name, value)
    monkeypatch.setenv("DJCORE_DATA", str(tmp_path / "nothing"))
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")

    def refuse(**_):
        raise URLError("no network")

    loaders = SimpleNamespace(fetch_20newsgroups=refuse, fetch_openml=refuse)
    monkeypatch.setattr(downloads, "loaders", loaders)
    # Other tests may have cached the real data, and must not get what is made here.
    for name in ("texts", "mnist"):
        monkeypatch.setattr(datasets, name, getattr(datasets, name).__wrapped__)
    return loaders


def files(*folders):
    return {p: p.stat().st_mtime_ns for f in folders for p in (ROOT / f).rglob("*") if p.is_file()}


@pytest.mark.slow
def test_a_quick_run_needs_no_peer_and_fills_the_docs_only_when_asked(tmp_path, monkeypatch):
    for module in ("liblinear", "liblinear.liblinearutil", "snapml"):
        monkeypatch.setitem(sys.modules, module, None)
    parts = ["peers", "loglinear", "training", "strings", "roofline", "mnist", "gaussian"]
    parts += ["scale", "serving"]
    before, out = files("docs", "bench/results"), tmp_path / "out"
    arguments = ["--quick", "--repeats", "1", "--no-memory", "--out", str(out), "threads", *parts]
    run = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert run.exit_code == 0 and "Skipped LIBLINEAR -s 1" in run.output
    assert files("docs", "bench/results") == before
    assert (out / "speed-toy.png").stat().st_size > 5000

    for row in results.load("loglinear", out)["toy"]["rows"][:3]:
        assert 0 <= row["value"] / results.load("loglinear", out)["toy"]["optimum"] - 1 <= 1e-3
    (em,) = results.load("gaussian", out)["toy"]["rows"]
    assert em["steps"] == [20, 20]
    assert em["likelihoods"][0] == pytest.approx(em["likelihoods"][1], abs=1e-4)
    for path in out.glob("*.json"):
        text = path.read_text()
        assert str(ROOT) not in text and f'"{socket.gethostname()}"' not in text

    (tmp_path / "docs").mkdir()
    page = tmp_path / "docs" / "page.md"
    page.write_text("<!-- bench mnist -->\n<!-- /bench -->\n")
    for path in out.glob("*.json"):
        if path.stem != "mnist":
            path.unlink()
    assert publish.update(out, tmp_path) == [page]
    assert page.read_text().count("| JointDensityClassifier, 5") == 2


def test_a_part_without_a_quick_form_is_refused():
    run = CliRunner().invoke(main, ["--quick", next(p for p in PARTS if p not in QUICK)])
    assert run.exit_code == 2 and "has no quick form" in run.output


def test_tables_reach_their_places_and_the_rest_of_a_page_stays(tmp_path):
    with results.recording("text", tmp_path):
        report.table("First", ["a", "b"], iter([[1, r"\1"]]))
        report.table("Second", ["c"], [["old"]])
    with results.recording("text", tmp_path):
        report.table("Second", ["c"], [["new"]])
    assert len(json.loads((tmp_path / "text.json").read_text())["machines"]) == 1

    place = "<!-- bench {} -->\n{}<!-- /bench -->\nProse.\n".format
    page = tmp_path / "README.md"
    page.write_text("".join(place(n, "stale\n") for n in ("text: Fi", "hmm", "text: Second")))
    assert publish.update(tmp_path, tmp_path) == [page]
    assert page.read_text() == (
        place("text: Fi", "\n| a | b |\n|---|---|\n| 1 | \\1 |\n\n")
        + place("hmm", "stale\n")
        + place("text: Second", "\n| c |\n|---|\n| new |\n\n")
    )
    assert publish.update(tmp_path, tmp_path) == []


def test_the_places_in_the_docs_name_parts():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        text = page.read_text("utf-8")
        named = re.findall(r"^<!-- bench (\w+)", text, re.MULTILINE)
        assert set(named) <= {*PARTS, "machines", "summary"}
        assert len(named) == len(re.findall(r"^<!-- /bench -->", text, re.MULTILINE))


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ("90.00", ["close", "89.8% in 1.0 s", "**0.50**"]),
        ("95.00", ["best", "91.0% in 8.0 s", "4.00"]),
    ],
)
def test_the_summary_takes_the_fastest_peer_that_is_nearly_as_accurate(ours, expected):
    rows = [
        ["JointDensityClassifier", ours, "2.00 (1.90 to 2.10)"],
        ["JointDensityClassifier, tuned tol", "99.00", "0.100"],
        ["rough", "80.00", "0.100"],
        ["best", "91.00", "8.00"],
        ["close", "89.80", "1.00"],
    ]
    table = report.Table("r8: fitting", ["Solver", "Accuracy (%)", "Seconds"], rows)
    [line] = summary.summary({"training": {table.title: table}}).rows
    assert line[2:] == expected


def test_rivals_take_turns_and_a_slow_one_runs_once(monkeypatch):
    order = []
    monkeypatch.setattr(race, "lap", lambda name, job: (order.append(name) or job(), name))
    laps = race.interleave({"ours": lambda: 9.0, "quick": lambda: 0.1, "slow": lambda: 15.0})
    assert order == ["ours", "quick", "slow", "ours", "quick", "ours", "quick"]
    assert laps["quick"] == ([0.1] * 3, "quick")


def test_a_loss_is_marked():
    assert report.ratio([1, 2, 30], [4]) == "**0.50**"
    assert report.ratio([8], [1, 4, 5]) == "2.00"
    assert report.spread([0.5, 12.34, 0.01234]) == "0.500 (0.0123 to 12.3)"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_what_the_fit_adds():
    # This fit copies its 61 MiB of rows once, and needs little else.
    solver = Estimator("copy", {"strategy": "constant"}, path="sklearn.impute.SimpleImputer")
    rows = [{"solver": "copy"}, {"solver": "another"}]
    race.add_memory(rows, [solver], np.ones((16_000, 1000), np.float32), None)
    assert 55 < rows[0]["mebibytes"] < 130 and "mebibytes" not in rows[1]


@pytest.mark.parametrize("needed", [1, 2, 7, 19, 60])
@pytest.mark.parametrize("known", [(), (1, 5)])
def test_a_ladder_ends_at_about_the_least_effort_that_is_enough(needed, known):
    rungs = loglinear.climb(lambda n: loglinear._Rung(0, -n, 0), -needed, 1, known)
    assert needed <= max(rungs) <= (max(5, 1.1 * needed + 1) if known else 1.05 * needed)
    assert max(loglinear.climb(lambda n: loglinear._Rung(n, 1, 0), 0, 10)) == 16


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_objective_is_scikit_learns_and_its_bound_is_tight(n_classes):
    X, y = corpus(n_classes=n_classes)
    objective = Logistic(X, y, 0.5)
    best, other = (
        logistic_regression(C=C, solver="newton-cg", tol=1e-10).fit(X, y) for C in (0.5, 0.1)
    )
    loss = log_loss(y, best.predict_proba(X), normalize=False)
    assert objective(best) == pytest.approx(loss + (best.coef_**2).sum())
    assert objective.lower_bound(best) == pytest.approx(objective(best), rel=1e-8)
    other.intercept_ = other.intercept_ + np.arange(1, len(other.intercept_) + 1)
    assert objective.lower_bound(other) < objective(best) < objective(other)


def test_the_likelihood_is_scikit_learns():
    X = toys.clusters(200, 3, 2)
    model = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    found = gaussian_log_likelihood(X, model.weights_, model.means_, model.covariances_)
    assert found == pytest.approx(model.score(X))


@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [2, 0, 1]])
def test_liblinears_weights_are_read_as_it_reads_them(labels):
    util = pytest.importorskip("liblinear.liblinearutil")
    X, y = corpus(n_classes=len(labels))
    y = np.array(labels)[y]
    model = Liblinear("", {"s": 0, "B": 2, "c": 0.01}).prepare(X, y)()
    found, _, scores = util.predict(y, X, model._trained, "-q")
    assert model.predict(X).tolist() == found
    own = X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(np.sort(np.abs(own)), np.sort(np.abs(scores)), atol=1e-12)


def test_solvers_get_their_settings():
    X, y = corpus()
    model = ours("LogLinearClassifier", C=2).but("other", tol=0.01).prepare(X, y)()
    assert (model.C, model.tol, model.coef_.dtype) == (2, 0.01, np.float32)


def test_the_roofline_counts_what_each_cache_misses():
    caches, rates = {"L1": 160, "L2": 2000}, {"L1": 100, "L2": 20, "memory": 1, "flops": 10}
    # L1 holds the two commonest rows. The others are taken 5 times, and fill two lines each.
    work = Work(flops=100, streamed=1000, uses=[2, 50, 3, 40], row_bytes=80)
    assert traffic(work, caches) == {"L1": 1000 + 95 * 80, "L2": 1000 + 5 * 128, "memory": 0}
    assert floor(work, caches, rates) == (86, "L1")
    assert floor(Work(100, 3000), caches, rates) == (3000, "memory")
    assert floor(Work(100, 160), caches, rates) == (10, "flops")


def test_missing_data_is_downloaded_only_when_allowed(offline):
    with pytest.raises(FileNotFoundError, match="set DJCORE_DATA"):
        datasets.texts("20news")
    options.download = True
    with pytest.raises(FileNotFoundError, match=r"could not be downloaded .*no network"):
        datasets.texts("20news")
    with pytest.raises(FileNotFoundError, match="set DJCORE_DATA"):
        datasets.texts("r8")

    offline.fetch_20newsgroups = lambda subset: SimpleNamespace(
        data=[f"From: a\nSubject: {subset}\nLines: 3\n\nOne\n\nSubject: two", "From: b\n\nThree"],
        target=[1, 0],
        target_names=["cars", "space"],
    )
    split = datasets.texts("20news")
    assert split.X_test == ["Subject: test\n\nOne\n\nSubject: two", "\n\nThree"]
    assert split.X_train[0].startswith("Subject: train") and list(split.y_test) == ["space", "cars"]

    offline.fetch_openml = lambda **_: SimpleNamespace(
        data=np.tile([127.0, 128.0], (10_005, 1)), target=np.array(["3"] * 5 + ["7"] * 10_000)
    )
    X, y, _, y_test = datasets.mnist()
    assert X.tolist() == [[0, 1]] * 5 and set(y) == {3} and set(y_test) == {7}
