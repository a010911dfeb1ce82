import json
import runpy
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from probebook import audit, audit_file, compare, paired_test
from probebook.cli import app
from probebook.metrics.gain_intervals import balanced_gain
from probebook.metrics.intervals import CROSS_FITTED
from probebook.storage.runs import load_run
from probebook_book.reporting.report import Report
from probebook_book.runner.cells import run_cell
from probebook_book.runner.locations import pages

pytestmark = pytest.mark.usefixtures("hasty")
RNG = np.random.default_rng(0)
Z, GROUPS = RNG.normal(size=(300, 3, 2)), np.arange(300) // 3
Y, NOISY = np.where(Z[:, 2, 0] > 0.5, "=rare", "usual"), Z[:, 1:] + RNG.normal(size=(300, 2, 2))
FORMAT_1 = Path(__file__).parents[1] / "compatibility"


@pytest.fixture(scope="module")
def pair():
    return audit(Z, Y, GROUPS), audit(NOISY, Y, GROUPS, seed=1)


@pytest.fixture(scope="module")
def folders(pair, tmp_path_factory):
    found = [tmp_path_factory.mktemp("compare") / name for name in ("clean", r"$\noisy$")]
    for each, folder in zip(pair, found, strict=True):
        each.save(folder)
    return found


def test_the_difference_is_the_paired_test_by_groups_from_audits_and_from_folders(pair, folders):
    hits = [each.predictions["overall.linear"] == Y for each in pair]
    gains, codes = (
        hits[0].to_numpy(int) - hits[1].to_numpy(int),
        np.unique(Y, return_inverse=True)[1],
    )
    expected = balanced_gain(gains, codes, GROUPS, 0.95, CROSS_FITTED)
    assert expected.value == pytest.approx(paired_test(*hits, GROUPS, labels=Y).delta)
    for found in (compare(*pair), compare(*folders), compare(pair[0], str(folders[1]))):
        numbers = found.delta, found.low, found.high
        assert numbers == pytest.approx((expected.value, expected.low, expected.high))
    assert found.ruling == "better" and compare(*pair[::-1]).ruling == "worse"
    assert list(found.table["delta"].notna()) == [True, True, True, False]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((Z[:150, 2], Y[:150], GROUPS[:150]), "rows differ"),
        ((Z[:, 2], Y[::-1], GROUPS), "labels differ"),
        ((Z[:, 2], Y), "groups differ"),
    ],
)
def test_audits_of_other_examples_are_refused(pair, given, message):
    with pytest.raises(ValueError, match=message):
        compare(pair[0], audit(*given))


def test_rows_are_matched_by_id_and_other_texts_are_refused(tiny_models, tmp_path):
    labels = ["bad", "good"] * 30
    texts = [" ".join([w, *RNG.choice(["the", "film", "is", "a"], 8)]) for w in labels]
    table = pd.DataFrame({"id": [f"r{n}" for n in range(60)], "text": texts, "label": labels})

    def audited(table, **options):
        table.to_csv(tmp_path / "texts.csv", index=False)
        model = str(tiny_models["gpt2"])
        return audit_file(tmp_path / "texts.csv", text="text", model=model, layers=0, **options)

    first = audited(table)
    found = compare(first, audited(table[::-1], pooling="max"))
    assert found.names == ("A: mean", "B: max")
    with pytest.raises(ValueError, match="texts or images are not the same"):
        compare(first, audited(table.assign(text="not " + table["text"])))


def test_continuous_targets_are_compared_in_r_squared(pair):
    clean, noisy = (audit(X[:, -1], Z[:, 2], GROUPS, task="regression") for X in (Z, NOISY))
    found = compare(clean, noisy)
    assert found.delta == pytest.approx(clean.verdicts["linear"][0] - noisy.verdicts["linear"][0])
    assert found.low < 0.5 < found.high and compare(noisy, noisy).ruling == "equivalent"
    with pytest.raises(ValueError, match="labels differ in kind"):
        compare(clean, pair[0])


def test_an_audit_of_format_1_can_be_compared():
    today = audit(*runpy.run_path(FORMAT_1 / "record.py")["examples"]())
    assert abs(compare(FORMAT_1 / "format-1" / "audit", today).delta) < 0.02


def test_a_name_in_the_figure_is_no_formula(folders, drawn):
    assert compare(*folders).files()["figures/comparison.png"].startswith(b"\x89PNG")


def test_the_command_and_the_chapter_give_the_same_comparison(folders, tmp_path, monkeypatch):
    done = CliRunner().invoke(app, ["compare", *map(str, folders), "--out", str(tmp_path / "cli")])
    assert done.exit_code == 0 and "A is better than B." in done.output
    np.savez(file := tmp_path / "clean.npz", Z=Z, y=Y, groups=GROUPS)
    np.savez(test := tmp_path / "test.npz", Z=Z + 1, y=Y, groups=GROUPS)
    paths = {"file": file, "apply_to": file, "test": test, "compare_with": folders[1]}
    np.savez(benign := tmp_path / "benign.npz", Z=Z[Y == "=rare"] + 0.01)
    given = {name: str(path) for name, path in paths.items()} | {"benign": str(benign), "fpr": 0.1}
    monkeypatch.setattr(Report, "figure", lambda *_, **__: None)
    names = {"__name__": "__main__"}
    for cell in nbformat.read(pages()["audit"], 4).cells:
        if cell.cell_type == "code":
            run_cell(cell.source, names)
        if "parameters" in cell.metadata.get("tags", []):
            names |= given | {"out_dir": str(tmp_path / "chapter")}
    runs = [load_run(tmp_path / name) for name in ("cli", "chapter")]
    first, second = (json.loads(run.files["comparison.json"])["sentence"] for run in runs)
    assert first == second and "figures/comparison.png" in runs[0].files
    assert "thresholds.json" in runs[1].files and "flagged" in runs[1].table("applied.csv")
    assert len(runs[1].table("applied.csv")) == len(runs[1].table("transfer_predictions.csv.gz"))


def test_a_margin_from_numpy_can_be_saved(pair):
    files = compare(*pair, margin=np.float32(0.125)).files()
    assert json.loads(files["comparison.json"])["margin"] == 0.125
