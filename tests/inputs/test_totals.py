"""Rows that sum a table up are left out, and examples that are only named like them stay."""

import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "name": [f"shop {i}" for i in range(40)],
        "size": RNG.normal(50, 9, 40).round(1),
        "target": RNG.normal(200, 60, 40).round(2),
    }
)
TEXTS = {"text": "name", "continuous": True}


def summary(name, how="sum", frame=FRAME, digits=2):
    return pd.DataFrame([{"name": name, **frame[["size", "target"]].agg(how).round(digits)}])


def csv(*parts, **options):
    return pd.concat(parts).to_csv(index=False, **options)


HALVES = FRAME[:25], FRAME[25:]
SAVED = {
    **{
        name: csv(FRAME, summary(name))
        for name in ("Total", "SUM:", "Grand total", "Итого", "合计")
    },
    **{name: csv(FRAME, summary(name, "mean")) for name in ("Mean", "Average (all)", "Total ")},
    "no name": csv(FRAME, summary("")),
    "another language": csv(FRAME, summary("Yhteensä")),
    "rounded": csv(FRAME, summary("Average", "mean", digits=0)),
    "one number": csv(FRAME, summary("Total").assign(size=None)),
    "sum beside mean": csv(FRAME, summary("Total").assign(size=round(FRAME["size"].mean(), 1))),
    "on top": csv(summary("Total"), FRAME),
    "sorted in": csv(HALVES[0], summary("Total"), HALVES[1]),
    "block": csv(FRAME, *(summary(how, how) for how in ("sum", "mean", "median", "max", "std"))),
    "subtotals": csv(
        *(p for k, half in enumerate(HALVES) for p in (half, summary(f"{k} Total", frame=half))),
        summary("Grand Total"),
    ),
    "decimal commas": csv(FRAME, summary("Summe"), sep=";", decimal=","),
    "after a gap": csv(FRAME, summary("Total")).replace("Total", ",,\nTotal"),
}


@pytest.mark.parametrize("variant", SAVED)
def test_a_summary_is_no_example(read, variant):
    examples = read(SAVED[variant], **TEXTS)
    assert examples.texts == list(FRAME["name"]) and "sums up the other" in " ".join(examples.notes)
    assert examples.y[:, 0].tolist() == list(FRAME["target"])


def test_the_other_rows_keep_their_numbers(read):
    assert read(SAVED["sorted in"], **TEXTS).ids.tolist() == [*range(25), *range(26, 41)]


def test_totals_among_features_classes_and_records(read):
    table = pd.concat([FRAME, summary("Total")]).assign(name=[*range(100, 140), "Total"])
    examples = read(csv(table.rename(columns={"name": "id"})), continuous=True)
    assert examples.ids.tolist() == [*range(100, 140)] and examples.Z.shape == (40, 1, 1)
    labelled = table.assign(label=[0, 1] * 20 + [None]).drop(columns="target")
    assert read(csv(labelled)).y.tolist() == [0, 1] * 20
    table = pd.concat([FRAME, summary("Total")])
    assert len(read(table.to_json(orient="records"), "a.json", **TEXTS).y) == 40
    assert len(read(table.reset_index(drop=True).to_parquet(), "a.parquet", **TEXTS).y) == 40


@pytest.mark.parametrize("name", ["Total", "mean", "Average", "Sum 41", "Total Recall", "Max"])
@pytest.mark.parametrize("at", [0, 2, 20, 39])
def test_an_example_with_such_a_name_stays(read, name, at):
    table = FRAME.copy()
    table.loc[at, "name"] = name
    assert read(csv(table), **TEXTS).texts == list(table["name"])
    kept = read(csv(table, summary("Grand total", frame=table)), **TEXTS)
    assert kept.texts == list(table["name"])


@pytest.mark.parametrize("continuous", [True, False])
def test_a_coarse_rating_that_equals_the_mean_proves_nothing(read, continuous):
    texts = ["a", "b", "total", *(f"t{i}" for i in range(27)), "Average"]
    table = pd.DataFrame({"text": texts, "label": [1, 2, 3, 4, 5] * 6 + [3]})
    examples = read(csv(table), text="text", continuous=continuous)
    assert examples.texts == texts and "'Average' is kept" in examples.notes[0]


def test_a_rating_that_equals_the_sum_of_the_few_above_it_proves_nothing(read):
    texts = ["a", "b", "c", "total", *(f"t{i}" for i in range(25)), "just average"]
    table = pd.DataFrame({"text": texts, "label": [1, 1, 1, 3, *[1, 2, 3, 4, 5] * 5, 3]})
    assert read(csv(table), text="text", continuous=True).texts == texts


def test_a_total_that_does_not_add_up_is_refused(refusal):
    assert "row 32: this row is called 'Total'" in refusal(
        csv(FRAME[:30], summary("Total")), **TEXTS
    )
