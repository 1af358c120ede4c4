"""`djcore predict` on text loads no training code and none of the large libraries."""

import json

import pytest

import djcore

from ..commands import documents, folder, run  # noqa: F401
from ..helpers import python

UNWANTED = {"scipy", "pandas", "sklearn"} | {
    f"djcore.{name}" for name in ("training", "_solvers", "sources", "models")
}


@pytest.mark.parametrize("origin", ["train", "save", "mixture", "multilabel", "many classes"])
def test_predicting_text_imports_no_training_code(origin, tmp_path):
    frame = documents()
    frame.to_csv("a.csv", index=False)
    frame.to_json("a.jsonl", orient="records", lines=True)
    if origin == "train":
        run("train", "a.csv", "-o", "m", "--fast")
    elif origin == "save":
        djcore.save(djcore.JointDensityClassifier("text").fit(list(frame.text), frame.label), "m")
    elif origin == "multilabel":
        labels = [[label, "any"] for label in frame.label]
        djcore.save(djcore.MultiLabelClassifier("text").fit(list(frame.text), labels), "m")
    elif origin == "many classes":
        documents(240).assign(label=[f"c{k % 120}" for k in range(240)]).to_csv(
            "b.csv", index=False
        )
        run("train", "b.csv", "-o", "m", "--fast")
    else:
        run("train", "a.csv", "-o", "m", "--model", "mixture", "--components", 3)
    code = f"""
        import json, os, sys
        import djcore.auto, djcore.io
        from djcore.cli import main
        os.chdir({str(tmp_path)!r})
        for path in ("a.csv", "a.jsonl", "-"):
            main(["predict", "m", path], standalone_mode=False)
        print(json.dumps(list(sys.modules)))
    """
    *lines, modules = python(code, input="\n".join(frame.text)).stdout.splitlines()
    assert not UNWANTED & set(json.loads(modules))
    expected = djcore.load("m").predict(list(frame.text))
    expected = map("|".join, expected) if origin == "multilabel" else expected
    assert lines == 3 * ["label", *map(str, expected)]
