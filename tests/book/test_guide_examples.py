"""The guide's examples with models and with papermill, taken from its text and run on stand-ins.

The models are the ones that the guide names, but for a narrow copy of SmolLM2. To save time the
files are tiny, a few options are added, the sweep has one pooling, and no figure is rendered. Two
examples start a kernel; the others run their cells here.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from papermill import cli, engines
from PIL import Image
from typer.testing import CliRunner

import probebook
from probebook.storage.runs import load_run
from probebook_book.cli import app
from probebook_book.runner.cells import run_cell
from probebook_book.runner.kernel import own_kernel
from probebook_book.runner.locations import book_root

pytestmark = [
    pytest.mark.hub,
    # The examples that ask for bfloat16 say so on a processor without it.
    pytest.mark.filterwarnings("ignore:This processor has no bfloat16"),
]
BLOCK_OR_HEADING = re.compile(r"^```(\w+)\n(.*?)^```$|^#+ ([^\n]+)", re.M | re.S)
ROWS = 40
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_SENTIMENT = """-p n_train 24 -p n_test 12 -p max_length 8 -p c_grid 0.1 -p bootstrap_fits 2
    -p random_seeds none -p transfer_reviews 0"""


def blocks(page, heading, language):
    """The blocks of code under a heading of a page, before the next heading."""
    text = (book_root() / "book" / "guide" / f"{page}.md").read_text()
    found, current = [], None
    for kind, code, title in BLOCK_OR_HEADING.findall(text):
        current = title or current
        if current == heading and kind == language:
            found.append(code)
    assert found, f"{page}.md has no {language} under “{heading}”."
    return found


def commands(page, heading):
    text = "".join(blocks(page, heading, "bash")).replace("\\\n", " ")
    return [words for line in text.splitlines() if (words := shlex.split(line, comments=True))]


def shell(words, more=""):
    program, *arguments = [*words, *more.split()]
    if program == "papermill":
        return cli.papermill.main(arguments, standalone_mode=False)
    assert program == "probebook"
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def python(page, heading, **names):
    """Run a section's Python, and return its names."""
    names["probebook"] = probebook
    for code in blocks(page, heading, "python"):
        exec(code, names)
    return names


def verdict(folder):
    assert Path(folder, "report.html").is_file()
    return json.loads(Path(folder, "verdict.json").read_text())


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def clone(isolated, cache, tmp_path, monkeypatch):
    """A folder with the notebooks, in which every figure is saved as one small blank."""
    (tmp_path / "notebooks").symlink_to(book_root() / "notebooks")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROBEBOOK_CACHE", str(cache))
    blank, save = Figure((1, 1)), Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda _, *file, **how: save(blank, *file, **how))


@pytest.fixture
def executed():
    """Has papermill run its cells in this process, and collects each notebook's names."""

    class Here(engines.Engine):
        @classmethod
        def execute_managed_notebook(cls, manager, kernel_name, **options):
            notebooks.append(names := {"__name__": "__main__"})
            for cell in (cell for cell in manager.nb.cells if cell.cell_type == "code"):
                run_cell(cell.source, names)
                if getattr(names.get("settings"), "chapter", "") == "readability":
                    break  # `.ci/run` takes this chapter's quick run to its end.

    notebooks = []
    engines.papermill_engines.register(None, Here)
    yield notebooks
    engines.papermill_engines.register(None, engines.NBClientEngine)


def statements(file, verb="is"):
    """Pairs on each city, of which the true one is plain to any model."""
    rows = [
        (f"Town {city} {verb} {place}.", label, f"town{city}")
        for city in range(ROWS // 2)
        for label, place in enumerate(["under the deep blue sea", "in France"])
    ]
    pd.DataFrame(rows, columns=["statement", "label", "city"]).to_csv(file, index=False)


def pictures(*files):
    """Noise that is dark and bright by turns."""
    rng = np.random.default_rng(0)
    for number, file in enumerate(files):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(100, size=(16, 16, 3), dtype=np.uint8) + 150 * (number % 2)
        Image.fromarray(pixels).save(file)


def test_running_a_chapter(executed):
    own, other_model, plain = commands("running", "Running a chapter")
    for words in (own, plain):
        shell(words)
        settings = executed[-1]["settings"]
        assert settings.profile == "quick" and settings.out_dir.parts[-2:] == ("out", "first")
    shell(other_model, SMALL_SENTIMENT)
    run = load_run(Path("out/gpt2"))
    assert run.config["settings"]["model"] == "openai-community/gpt2"
    assert run.table("layer_accuracy.csv")["layer"].tolist() == [0, 6, 12]
    assert Path("out/gpt2/sentiment.html").is_file()


def test_an_audit_through_papermill_and_a_real_kernel():
    y = np.arange(100) % 2
    np.savez("features.npz", Z=np.random.default_rng(0).normal(size=(100, 2)) + 6 * y[:, None], y=y)
    (words,) = (w for w in commands("audit-tasks", "Auditing your own model") if "papermill" in w)
    with own_kernel():
        done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert verdict("out/audit")["linear"] > 0.9


def test_auditing_texts_and_applying_the_probe():
    stars = np.tile([1, 5], ROWS // 2)
    texts = [f"Film {n} is {'superb' if s == 5 else 'awful'}." for n, s in enumerate(stars)]
    reviews = pd.DataFrame({"review": texts, "stars": stars, "film": np.arange(ROWS) // 2})
    reviews.to_csv("reviews.csv", index=False)
    new = ["That one is awful.", "That one is superb."]
    pd.DataFrame({"review": new}).to_csv("new-reviews.csv", index=False)
    shell(commands("audit-tasks", "Audit texts")[0], "--layers 1")
    assert verdict("out/stars")["linear"] > 0.9
    shell(commands("audit-tasks", "Keep the probe, and apply it")[0])
    assert pd.read_csv("predictions.csv")["prediction"].tolist() == [1, 5]
    names = python("audit-tasks", "Keep the probe, and apply it", texts=new, labels=[1, 5])
    assert names["probe"].predict(new).tolist() == [1, 5]


def test_testing_on_other_data():
    statements("cities.csv")
    statements("neg_cities.csv", "is not")
    assert "Transfer: " in shell(commands("audit-tasks", "Test on other data")[0])
    assert verdict("out/truth")["linear"] > 0.9


def test_the_sweep_and_a_comparison_of_two_of_its_audits(executed):
    statements("cities.csv")
    (code,) = blocks("audit-tasks", "Sweep over models and poolings", "python")
    exec(code.replace('["mean", "last"]', '["mean"]'), names := {})
    assert len(executed) == 2 and [row["linear"] > 0.9 for row in names["rows"]] == [True, True]
    Path("out/sweep/distilgpt2-mean").rename("out/distilbert")
    Path("out/sweep/all-MiniLM-L6-v2-mean").rename("out/minilm")
    heading = "Compare two models, poolings or checkpoints"
    shell(commands("audit-tasks", heading)[0])
    assert abs(python("audit-tasks", heading)["difference"].delta) < 0.1


def test_a_continuous_target():
    north, noise = np.arange(ROWS) % 2, np.random.default_rng(0).normal(size=(2, ROWS))
    places = pd.DataFrame({"name": [f"{('Peru', 'Iran')[n]} {i}" for i, n in enumerate(north)]})
    places["latitude"], places["longitude"] = 40 * north + noise
    places.assign(is_test=places.index >= 0.7 * ROWS).to_csv("world_place.csv", index=False)
    shell(commands("audit-tasks", "Read a continuous target")[0])
    assert verdict("out/places")["linear"] > 0.5


def test_words():
    nouns = [("dog", "Sing"), ("dogs", "Plur"), ("cat", "Sing"), ("cats", "Plur")] * (ROWS // 4)
    sentences = [
        f"1\t{number}\t_\tNUM\t_\t_\t2\tdep\t_\t_\n"
        f"2\t{noun}\t_\tNOUN\t_\tNumber={form}\t0\troot\t_\t_\n\n"
        for number, (noun, form) in enumerate(nouns)
    ]
    Path("en_ewt-ud-dev.conllu").write_text("".join(sentences))
    shell(commands("audit-tasks", "Audit words")[0])
    assert verdict("out/number")["linear"] > 0.9


def test_images():
    pictures(*(f"photos/{name}/{number}.png" for number, name in enumerate(["owl", "swan"] * 8)))
    shell(commands("audit-tasks", "Audit images")[0])
    assert verdict("out/photos")["linear"] > 0.9


def test_the_features_have_the_shapes_that_the_comments_state():
    pictures("cat.jpg", "dog.png")
    names, stated = {}, {}
    for heading in ("Extracting features", "Conversations", "Spans", "Sites", "Single tokens"):
        names = python("features", heading, **names)
        code = "".join(blocks("features", heading, "python"))
        stated |= dict(re.findall(r"^(\S+)(?: = .*)?  # ([(\[].*)$", code, re.M))
    assert len(stated) >= 7 and names["subjects"].shape == (2, 31, 576)
    for expression, comment in stated.items():
        value = eval(expression, names)
        assert str(getattr(value, "shape", value)) == comment


def test_a_loaded_model_gives_the_features_of_its_name():
    from transformers import AutoModel, AutoTokenizer

    name, texts = "sentence-transformers/all-MiniLM-L6-v2", ["A fine film.", "Dull."]
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    given = {"extract": probebook.extract, "texts": texts, "model": model, "tokenizer": tokenizer}
    Z = python("models", "Loaded models", **given)["Z"]
    np.testing.assert_allclose(Z, probebook.extract(texts, name), atol=1e-4)


@pytest.fixture(scope="module")
def narrow_model(tmp_path_factory):
    """SmolLM2's tokenizer, chat template and depth, with a few random weights."""
    import transformers

    folder = tmp_path_factory.mktemp("narrow")
    narrow = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.AutoConfig.from_pretrained(SMOL, **narrow, **heads)
    transformers.set_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    return folder


def true_and_false(folder):
    """Files with the names and columns of the published ones, on invented cities."""
    rng, countries = np.random.default_rng(0), ["China", "France", "Peru", "Kenya"]
    rows = []
    for _ in range(520):
        city = "".join(rng.choice(list("abdeiklmnorstu"), 8)).title()
        right, wrong = rng.permutation(countries)[:2]
        rows += [(1, city, right, right), (0, city, wrong, right)]
    table = pd.DataFrame(rows, columns=["label", "city", "country", "correct_country"])
    folder.mkdir()
    for name, opening in (("cities", "The city of "), ("animal_class", "The beast of ")):
        for prefix, verb in (("", " is in "), ("neg_", " is not in ")):
            said = table.assign(statement=opening + table["city"] + verb + table["country"] + ".")
            said["label"] = 1 - said["label"] if prefix else said["label"]
            said.to_csv(folder / f"{prefix}{name}.csv", index=False)


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("scan", ["out/scan/best.csv", "out/heads/best.csv", "out/ab/best.csv"]),
        ("chats", ["out/replies/verdict.json", "out/names/verdict.json"]),
        ("probes", []),
        ("monitors", ["out/monitor/thresholds.json", "flags.csv", "tokens.html"]),
        ("generalisation", ["out/truth/transfer.csv", "matrix.png"]),
        ("steering", []),
    ],
)
def test_a_page_on_a_task_runs_from_top_to_bottom(page, written, narrow_model, executed, capsys):
    true_and_false(Path("truth"))
    Z = np.random.default_rng(0).normal(size=(80, 2, 3))
    np.savez("features.npz", Z=Z, a=Z[:, 0, 0] > 0, b=Z[:, 1, 0] > 0)
    text = (book_root() / "book" / "guide" / f"{page}.md").read_text()
    text = re.sub(r'(?m)^truth = f"https:.*$', 'truth = "truth"', text)
    names = {}
    for kind, code, _ in BLOCK_OR_HEADING.findall(text.replace(SMOL, str(narrow_model))):
        assert "https:" not in code
        if kind == "python":
            exec(code, names)
        elif kind == "bash":
            for line in code.replace("\\\n", " ").splitlines():
                shell(shlex.split(line))
    assert [file for file in written if not Path(file).is_file()] == []
    assert written or capsys.readouterr().out
