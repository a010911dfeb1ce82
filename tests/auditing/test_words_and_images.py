import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import transformers
from PIL import Image
from typer.testing import CliRunner

from probebook import audit, audit_file, extract_images, extract_words, load_probe
from probebook.cli import app
from probebook.inputs.treebank import read_treebank
from probebook.storage.runs import load_run

pytestmark = pytest.mark.usefixtures("hasty")
RNG = np.random.default_rng(0)
TAGS = {"the": "DET", "a": "DET", "film": "NOUN", "good": "ADJ", "bad": "ADJ", "is": "AUX"}
SENTENCES = [RNG.choice(list(TAGS), 6).tolist() for _ in range(40)]


def probebook(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture
def treebank(tmp_path):
    lines = []
    for words in SENTENCES:
        for n, word in enumerate(words, 1):
            features = {"good": "Polarity=Pos", "bad": "Polarity=Neg"}.get(word, "_")
            lines.append(f"{n}\t{word}\t{word}\t{TAGS[word]}\t_\t{features}\t0\troot\t_\t_")
        lines.append("")
    (tmp_path / "words.conllu").write_text("\n".join(lines) + "\n")
    return tmp_path / "words.conllu"


def test_words_are_grouped_by_sentence_and_controlled_by_form(treebank, tiny_models, tmp_path):
    model = shutil.copytree(tiny_models["distilbert"], tmp_path / r"100%_\x{[@y]")
    out = tmp_path / "out"
    done = probebook("audit", treebank, "--model", model, "--layers", "1", "--out", out)
    assert done.exit_code == 0, done.output
    run = load_run(out)
    assert (run.table("predictions.csv.gz").groupby("group")["fold"].nunique() == 1).all()
    assert run.table("baselines.csv").set_index("baseline")["accuracy"]["word_form"] == 1
    assert run.table("selectivity.csv")["control"].min() > 0.9  # Six forms are easily memorised.
    assert list(load_probe(out).predict([["a", "good", "film"]])) == ["DET", "ADJ", "NOUN"]
    assert probebook("apply", out, treebank, "--out", tmp_path / "p.csv").exit_code == 0
    assert len(pd.read_csv(tmp_path / "p.csv")) == 240
    methods = run.files["methods.tex"].decode()
    assert r"model 100\%\_\textbackslash{}x\{[@y]," in methods and str(tmp_path) not in methods
    entries = re.findall(r"^@\w+\{(\w+),", run.files["references.bib"].decode(), re.M)
    assert entries == re.findall(r"\\citep\{(\w+)\}", methods) and "hewitt2019" in entries


def test_a_feature_is_read_from_the_very_words_that_have_it(treebank, tiny_models):
    model = str(tiny_models["distilbert"])
    result = audit_file(treebank, model=model, label="Polarity", layers=[-1])
    adjectives = np.isin(np.concatenate(SENTENCES), ["good", "bad"])
    assert (extract_words(SENTENCES, model, [-1])[adjectives] == result.Z).all()


def test_a_kept_probe_reads_a_treebank_by_the_rules_that_it_was_fitted_under(
    treebank, tiny_models, tmp_path
):
    model = str(tiny_models["distilbert"])
    probe = audit_file(treebank, model=model, layers=[1]).probe()
    rows = ["1\tgood\t_\tADJ\t_\t_\t0\troot\t_\tSpaceAfter=No", "2\tfilm\t_\tNOUN" + "\t_" * 6]
    (joined := tmp_path / "joined.conllu").write_text("\n".join(rows) + "\n")
    sentences = [read_treebank(joined)[0].forms, *SENTENCES]
    earlier = replace(probe.layout, recipe=replace(probe.recipe, rules=1))
    spaced = extract_words([["good", "film"]], model, [1])[:, 0]
    assert (replace(probe, layout=earlier).features(sentences)[:2] == spaced).all()
    good, film = probe.features(sentences)[:2]  # Both lie within one token.
    assert (good == film).all() and not np.allclose(good, spaced[0])


def test_control_types_are_apart_from_the_groups():
    types, groups = RNG.integers(30, size=400), np.arange(400) // 4
    Z = RNG.normal(size=(30, 40))[types] + 0.1 * RNG.normal(size=(400, 40))
    by_type, by_group = (audit(Z, types % 2, groups, control=each) for each in (types, groups))
    assert by_type.selectivity["control"].min() > 0.9 > by_group.selectivity["control"].max()
    pd.testing.assert_frame_equal(by_type.verdicts, by_group.verdicts)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """A folder with a subfolder for each class, and a tiny ViT beside it."""
    root = tmp_path_factory.mktemp("pictures")
    for n in range(60):
        (folder := root / "images" / ("dark", "light")[n % 2]).mkdir(parents=True, exist_ok=True)
        pixels = RNG.integers(100, size=(16, 16, 3)) + 150 * (n % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{n}.png")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.set_seed(0)
    config = transformers.ViTConfig(**sizes, intermediate_size=8, image_size=16, patch_size=8)
    transformers.ViTModel(config).save_pretrained(root / "vit")
    transformers.ViTImageProcessor(size=16).save_pretrained(root / "vit")
    return root


def test_a_folder_of_images_is_audited_by_its_class_token(pictures, tmp_path):
    out, files = tmp_path / "out", sorted(pictures.glob("images/*/*.png"))
    done = probebook("audit", pictures / "images", "--model", pictures / "vit", "--out", out)
    assert done.exit_code == 0 and "can be read, best at layer 1" in done.output, done.output
    probe, labels = load_probe(out), [file.parent.name for file in files]
    assert probe.recipe.pooling == load_run(out).config["settings"]["pooling"] == "first"
    for X in (files, list(map(str, files)), extract_images(files, pictures / "vit")):
        assert list(probe.predict(X)) == labels
    assert probebook("apply", out, files[0].parent, "--out", tmp_path / "p.csv").exit_code == 0
    assert set(pd.read_csv(tmp_path / "p.csv")["prediction"]) == {"dark"}


def test_a_kept_probe_remembers_the_scale_of_ten_bit_images(pictures, tmp_path):
    for file in pictures.glob("images/*/*.png"):
        (folder := tmp_path / "images" / file.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(file) as image:
            Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 4).save(
                folder / file.name
            )
    audit_file(tmp_path / "images", model=str(pictures / "vit"), layers=[1]).save(tmp_path / "out")
    probe, dark = load_probe(tmp_path / "out"), sorted(tmp_path.glob("images/dark/*"))
    Image.fromarray(np.full((16, 16), 200, np.uint16)).save(darkest := tmp_path / "darkest.png")
    assert probe.recipe.bits == 10
    assert set(probe.predict(dark)) == set(probe.predict([darkest])) == {"dark"}
    earlier = replace(probe.layout, recipe=replace(probe.recipe, rules=1, bits=None))
    as_then = extract_images(dark, pictures / "vit", [1], bits=16)[:, 0]
    assert (replace(probe, layout=earlier).features(dark) == as_then).all()
    assert not np.allclose(probe.features(dark), as_then)


def test_a_column_of_images_takes_another_pooling_and_names_a_broken_one(pictures, tmp_path):
    files = sorted(shutil.copytree(pictures / "images", tmp_path / "images").glob("*/*.png"))
    rows = {
        "path": [f.relative_to(tmp_path) for f in files],
        "label": [f.parent.name for f in files],
    }
    pd.DataFrame(rows).to_csv(table := tmp_path / "table.csv", index=False)
    options = {"image": "path", "model": str(pictures / "vit"), "pooling": "mean", "layers": "0"}
    expected = extract_images(files, pictures / "vit", [0], pooling="mean")
    assert (expected == audit_file(table, **options).Z).all()
    files[3].write_bytes(b"no image")
    with pytest.raises(ValueError, match=files[3].name):
        audit_file(table, **options)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "must name a model that reads the words"),
        (["--model", "any", "--pooling", "max"], "must be mean for words"),
        (["--model", "any", "--max-length", "9"], "never cut"),
    ],
)
def test_options_that_words_cannot_have_are_refused(treebank, tmp_path, words, message):
    done = probebook("audit", treebank, "--out", tmp_path / "out", *words)
    assert done.exit_code == 2 and message in done.output and not (tmp_path / "out").exists()
