import nbformat
import pytest

from probebook.auditing.settings import AuditSettings
from probebook.settings import SettingsError
from probebook.storage.runs import RunError
from probebook_book.chapters.calibration.settings import CalibrationSettings
from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.chapters.readability.settings import ReadabilitySettings as Readability
from probebook_book.chapters.sentiment.settings import SentimentSettings as Sentiment
from probebook_book.chapters.words.settings import WordsSettings
from probebook_book.runner.locations import book_root
from probebook_book.runner.locations import pages as notebooks
from probebook_book.site.parameters import parameters_page


@pytest.mark.parametrize(
    ("given", "name", "value"),
    [
        ({"recompute": "false"}, "recompute", False),
        ({"recompute": "True"}, "recompute", True),
        ({"checkpoints": "2,1"}, "checkpoints", (1, 2)),
        ({"checkpoints": "[1, 2]"}, "checkpoints", (1, 2)),
        ({"checkpoints": 5}, "checkpoints", (5,)),
        ({"heads": "mlp, logistic"}, "heads", ("logistic", "mlp")),
        ({"coverage": 0.8}, "coverage", (0.8,)),
        ({"learning_rate": "1e-2"}, "learning_rate", 0.01),
        ({"profile": "quick", "epochs": None}, "epochs", 8),
        ({"epochs": "3"}, "checkpoints", (0, 1, 2, 3)),
        ({"n_train": 500}, "n_fit", 500),
        ({"n_validation": 10_000}, "n_train", 50_000),
        ({"dataset": "mnist-sample"}, "n_test", 1000),
    ],
)
def test_values_mean_what_people_mean(given, name, value):
    assert getattr(Readability.parse(given), name) == value


def test_random_models_can_be_left_out():
    assert Sentiment.parse({"random_seeds": "none"}).random_seeds == ()
    assert Sentiment.parse({"random_seeds": "None"}).random_seeds == (0,)


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        (Readability, {"epoch": 3}, "'epoch'. Did you mean 'epochs'"),
        (Readability, {"profile": "quik"}, "profile.*Did you mean 'quick'"),
        (Readability, {"dataset": "fashion_mnist"}, "dataset.*Did you mean 'fashion-mnist'"),
        (Readability, {"heads": "logistic,rbf"}, "heads.*Did you mean 'rbf_svm'"),
        (Readability, {"heads": "logistic"}, "heads must hold"),
        (Readability, {"epochs": 2.5}, "epochs cannot be 2.5"),
        (Readability, {"epochs": True}, "epochs cannot be True"),
        (Readability, {"coverage": 90}, "coverage cannot be 90"),
        (Readability, {"recompute": "maybe"}, "recompute"),
        (Readability, {"epochs": 3, "checkpoints": "1,4"}, "checkpoints"),
        (Readability, {"n_train": 60_000}, "n_train"),
        (Readability, {"profile": "quick", "n_test": 2000}, "n_test"),
        (Readability, {"device": "gpu"}, "device"),
        (Sentiment, {"file": "mine.csv"}, "For your own data, use `probebook audit FILE`"),
        (Sentiment, {"max_len": 64}, "Did you mean 'max_length'"),
        (Sentiment, {"pooling": "maen"}, "pooling.*Did you mean 'mean'"),
        (Sentiment, {"layers": "0,x"}, "layers cannot be 'x'"),
        (Sentiment, {"dataset": "imdb-sample"}, "n_train"),
        (Sentiment, {"c_grid": "nan"}, "c_grid"),
    ],
)
def test_a_mistake_is_named(settings, given, message):
    with pytest.raises(SettingsError, match=message):
        settings.parse(given)


def test_a_misspelt_name_in_a_notebook_is_caught_but_other_variables_are_not():
    namespace = {"In": ["# Parameters\nseed = None", "table = 1"], "seed": 7, "table": 1}
    assert Readability.from_notebook(namespace).seed == 7
    namespace["In"].append("# Parameters\nsead = 7\n")
    with pytest.raises(SettingsError, match="Did you mean 'seed'"):
        Readability.from_notebook(namespace)


@pytest.mark.parametrize(
    "settings",
    [
        Readability,
        Sentiment,
        WordsSettings,
        InterventionsSettings,
        AuditSettings,
        CalibrationSettings,
    ],
)
def test_the_notebook_and_the_guide_list_every_parameter(settings):
    notebook, names = nbformat.read(notebooks()[settings.chapter], 4), {}
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    exec(cell.source, {}, names)
    assert names.keys() == settings.model_fields.keys()
    assert settings.parse(names) == settings()
    assert all(field.description for field in settings.model_fields.values())
    assert [name for name in names if f"| `{name}` |" not in parameters_page()] == []


def test_the_guides_parameters_are_those_of_the_settings():
    page = (book_root() / "book" / "guide" / "parameters.md").read_text()
    assert page == parameters_page(), "Run `make parameters`."


@pytest.mark.parametrize(
    ("given", "folder"),
    [
        ({}, "readability-mnist"),
        ({"device": "cpu", "jobs": 1, "checkpoints": "20,10,5,2,1,0"}, "readability-mnist"),
        ({"dataset": "fashion-mnist"}, "readability-fashion-mnist"),
        ({"recompute": "true"}, None),
        ({"seed": 44}, None),
        ({"profile": "quick"}, None),
    ],
)
def test_a_committed_run_is_loaded_only_for_its_own_settings(given, folder, tmp_path):
    settings = Readability.parse(given | {"out_dir": tmp_path})
    source = settings.open_run().source
    assert (source and source.name) == folder


@pytest.mark.parametrize(
    "given", [{"committed": "absent"}, {"committed": "readability-mnist", "seed": 1}]
)
def test_a_named_run_is_never_computed(given):
    settings = Readability.parse(given)
    with pytest.raises(RunError, match="no such run"):
        settings.open_run()
