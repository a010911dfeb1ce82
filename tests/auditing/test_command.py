import json
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import balanced_accuracy_score
from typer.testing import CliRunner

from probebook import audit
from probebook.auditing.settings import AuditSettings
from probebook.cli import app
from probebook.storage.runs import load_run
from probebook_book.runner.launch import execute

LABELS = ["=1+1", "<script>alert(1)</script>"]


def probebook(*words):
    return CliRunner().invoke(app, ["audit", *map(str, words)])


@pytest.fixture(scope="module")
def table():
    Z = np.random.default_rng(0).normal(size=(300, 2))
    Z[::2, 0] += 7
    return pd.DataFrame(Z, columns=["a", "b"]).assign(
        label=LABELS * 150, **{"<img src=x>_id": [f"@{row}" for row in range(300)]}
    )


@pytest.fixture(scope="module")
def done(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    table.to_csv(folder / "data.csv", index=False)
    result = probebook(folder / "data.csv", "--out", folder / "out")
    assert result.exit_code == 0 and "Verdict: linear" in result.output, result.output
    return folder


def test_the_folder_is_whole_and_agrees_with_the_function(done, table):
    run = load_run(done / "out")
    assert {"figures/accuracy.pdf", "figures/accuracy.png", "directions.csv"} <= run.files.keys()
    verdict, same = json.loads(run.files["verdict.json"]), audit(table[["a", "b"]], table["label"])
    assert (verdict["verdict"], verdict["sentence"]) == (same.verdict, same.sentence)
    predictions = run.table("predictions.csv.gz")
    redone = balanced_accuracy_score(predictions["label"], predictions["overall.linear"])
    assert verdict["linear"] == pytest.approx(redone, abs=1e-6)
    assert verdict["linear_auroc_low"] < verdict["linear_auroc"] == 1
    positive = predictions["label"] == "'=1+1"
    assert ((predictions["layer0.linear.score"] > 0) == positive).all()
    assert rf"{100 * redone:.1f}\%" in run.files["verdicts.tex"].decode()


def test_the_report_leads_with_the_verdict_and_the_users_text_stays_text(done):
    page = BeautifulSoup((done / "out" / "report.html").read_text(), "html.parser")
    assert page.h1.text == "The label can be read, and a line is enough"
    assert page.p.text == "Verdict: linear" and "Cosine between folds" in page.get_text()
    assert not page.select("script, link, a") and LABELS[1] in page.get_text()
    assert {image["src"][:5] for image in page.select("img")} == {"data:"}
    assert len(page.select("picture source")) == 2 and "AUROC, linear" in page.get_text()
    run = load_run(done / "out")
    first = run.table("predictions.csv.gz").iloc[0]
    assert list(first[["id", "label", "layer0.linear"]]) == ["'@0", "'=1+1", "'=1+1"]
    assert run.table("directions.csv")["class"].item() == "'=1+1"


def test_the_chapter_gives_the_same_result_and_shows_notes_as_plain_text(done, tmp_path):
    given = {"file": str(done / "data.csv")}
    notebook = json.loads(execute("audit", given, tmp_path / "out", AuditSettings))
    ours, theirs = (load_run(folder / "out").files for folder in (tmp_path, done))
    assert ours["verdict.json"] == theirs["verdict.json"]
    outputs = [each for cell in notebook["cells"] for each in cell.get("outputs", [])]
    assert {each["output_type"] for each in outputs if "<img src=x>" in str(each)} == {"stream"}


def test_only_an_unedited_audit_is_replaced(done, tmp_path, undrawn):
    out = shutil.copytree(done / "out", tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    assert probebook(done / "data.csv", "--out", out, "--margin", 0.001).exit_code == 0
    assert (out / "notes.txt").exists() and not (out / "directions.csv").exists()
    (out / "summary.md").write_text("mine")
    assert "has been edited" in probebook(done / "data.csv", "--out", out).output
    (out / "config.json").unlink()
    assert "no earlier audit" in probebook(done / "data.csv", "--out", out).output
    assert "is a file" in probebook(done / "data.csv", "--out", out / "notes.txt").output
    assert (out / "summary.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--label lable", "'label'"),
        ("--margin 2", "margin cannot be"),
        ("--text a", "text and model go together"),
        ("--group label", "data.csv"),
        ("--ignore a --ignore b", "data.csv"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(done, tmp_path, words, message):
    result = probebook(done / "data.csv", "--out", tmp_path / "out", *words.split())
    assert result.exit_code == 2 and message in result.output
    assert len(result.output.splitlines()) == 1 and not list(tmp_path.iterdir())
