import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from probebook.inputs.places import InputError
from probebook.settings import SettingsError
from probebook_book.chapters.atlas.concepts import chosen_concepts
from probebook_book.chapters.atlas.samples import draw
from probebook_book.chapters.atlas.settings import AtlasSettings
from probebook_book.datasets import concepts as collection
from probebook_book.datasets.fetch import DataError


def rows(n=3000, distinct=1500):
    numbers = np.random.default_rng(0).integers(distinct, size=n)
    return pd.DataFrame({"prompt": [f"text {k}" for k in numbers], "target": numbers % 2})


def drawn(folder, table, **given):
    table.to_csv(folder / "concept.csv", index=False)
    settings = AtlasSettings.parse({"folder": folder} | given)
    return draw(chosen_concepts(settings)[0], settings)


def test_the_parts_share_no_text_and_a_text_with_both_labels_is_in_none(tmp_path):
    both = pd.DataFrame({"prompt": "both", "target": [0, 1, 1]})
    sample = drawn(tmp_path, pd.concat([rows(), both]), texts=800)
    texts = [*sample.scan.texts, *sample.audit.texts, *sample.unused.texts]
    assert (len(sample.scan.y), len(sample.audit.y)) == (200, 600)
    assert sorted(texts) == sorted(set(rows()["prompt"])) and sample.counts["conflicting"] == 1
    assert [int(text.split()[1]) % 2 for text in texts[:800]] == sample.y.tolist()


def test_a_group_stays_in_one_part(tmp_path):
    table = rows()
    table["group"] = table["prompt"].str[5:].astype(int) // 3
    sample = drawn(tmp_path, table, texts=800)
    parts = [set(part.groups) for part in (sample.scan, sample.audit, sample.unused)]
    assert all(parts) and sum(map(len, parts)) == len(set().union(*parts))


def test_a_sample_has_the_copies_that_a_split_of_the_whole_file_has(tmp_path):
    table = rows(6000, 3000)
    sample, whole = drawn(tmp_path, table, texts=1200), table["prompt"]
    random, together = sample.split([0], False), sample.split([0], True)
    seen = np.isin(random.test, random.train).mean()
    assert seen == pytest.approx(whole[1024:].isin(whole[:1024]).mean(), abs=0.06)
    assert abs(len(random.train) - 1024) <= 2 and abs(len(together.train) - 1024) < 8
    assert not np.isin(together.test, together.train).any()
    assert not np.isin(together.validation, together.fit).any()
    assert min(*random.test, *together.test) >= len(sample.scan.y)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (rows(distinct=150), "needs 200 distinct texts"),
        (rows().assign(target=np.arange(3000) % 3), "two classes, and this has 3"),
        (rows().assign(target=np.arange(3000) % 2, prompt="same"), "needs 200 distinct|text"),
        (rows().rename(columns={"prompt": "text"}), "prompt"),
    ],
)
def test_a_file_that_is_no_concept_is_refused_by_name(tmp_path, table, cause):
    with pytest.raises(InputError, match=rf"concept\.csv.*({cause})"):
        drawn(tmp_path, table)


def test_concepts_are_named_by_number_or_in_full_and_a_slip_gets_a_hint():
    def names(given):
        return [each.name for each in chosen_concepts(AtlasSettings.parse({"concepts": given}))]

    assert names("131_temp_cat_Typical Time, 5") == [
        "5_hist_fig_ismale",
        "131_temp_cat_Typical Time",
    ]
    assert names(92) == names(["92"]) == ["92_glue_sst2"] and len(names(None)) == 87
    with pytest.raises(SettingsError, match="Did you mean '92_glue_sst2'"):
        names("glue_sst2")


def test_a_download_is_checked(server, monkeypatch):
    name = "131_temp_cat_Typical Time"
    content = pa.compress(rows().to_csv(index=False).encode(), "zstd", asbytes=True)
    (server.folder / f"{name}.csv.zst").write_bytes(content)
    monkeypatch.setattr(collection, "ADDRESS", server.url)
    with pytest.raises(DataError, match="Tried to download"):
        collection.concept_file(name)
    listed = collection.catalogue().assign(sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setattr(collection, "catalogue", lambda: listed)
    assert collection.concept_file(name).read_bytes() == content
