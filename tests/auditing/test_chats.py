"""Audits of a role's messages, of spans and of other sites, and the page of coloured tokens."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import transformers
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from probebook import audit_file, extract, load_probe
from probebook.auditing import token_page
from probebook.auditing.kept import application, batches
from probebook.auditing.settings import AuditSettings
from probebook.backbones.passages import Passage
from probebook.cli import app
from probebook.scanning.functions import scan_file

pytestmark = pytest.mark.usefixtures("hasty")
TEMPLATE = "{% for m in messages %}and {{ m.role }} {{ m.content }} and {% endfor %}"
RNG = np.random.default_rng(0)
Y = np.arange(80) % 2
FILLERS = [" ".join(RNG.choice(["the", "film", "is", "a", "this", "was"], 5)) for _ in range(160)]
# Every conversation has both words. Only the reply's tells the label.
CHATS = [
    [
        {"role": "user", "content": f"{['good', 'bad'][y]} {FILLERS[at]}"},
        {"role": "assistant", "content": f"{['bad', 'good'][y]} {FILLERS[80 + at]}"},
    ]
    for at, y in enumerate(Y)
]


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_models):
    """A chat model, conversations, and the audit that a scan of them asks for."""
    folder = tmp_path_factory.mktemp("chats")
    model = shutil.copytree(tiny_models["gpt2"], folder / "model")
    transformers.AutoTokenizer.from_pretrained(model, chat_template=TEMPLATE).save_pretrained(model)
    file = folder / "chats.jsonl"
    pd.DataFrame({"chat": CHATS, "label": Y}).to_json(file, orient="records", lines=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBEBOOK_CACHE", str(folder / "cache"))
        how = {"text": "chat", "model": str(model), "tokens": "assistant", "site": "mlp"}
        done = run(*shlex.split(scan_file(file, layers=[1], **how).next_audit)[1:])
    assert done.exit_code == 0, done.output
    (folder / "chats-audit-label").rename(folder / "audit")
    (folder / "printed").write_text(done.output)
    return folder


def test_a_role_is_read_at_a_site_and_the_audit_says_so(folder):
    for said in ((folder / name).read_text() for name in ("printed", "audit/methods.tex")):
        assert "chat template" in said and "assistant" in said and "MLP in block k" in said
        assert "BOS" not in said and "embedding" not in said
    baselines = pd.read_csv(folder / "audit" / "baselines.csv").set_index("baseline")
    assert baselines["accuracy"]["tfidf"] == 1
    probe = load_probe(folder / "audit")
    Z = extract(CHATS, folder / "model", tokens="assistant", site="mlp")
    from_parquet = pd.Series([np.array(chat, object) for chat in CHATS])
    for X in (CHATS, iter(CHATS), from_parquet, Z, {2: Z[:, 1], 1: Z[:, 0]}):
        np.testing.assert_allclose(probe.features(X), Z[:, 0], atol=1e-6)
    with pytest.raises(ValueError, match="list of conversations"):
        probe.predict(CHATS[0])
    with pytest.raises(ValueError, match="fitted on spans"):
        probe.predict(["good"], spans=[(0, 4)])


def test_spans_are_read_in_every_file_and_by_the_baseline(folder, tmp_path):
    """The span's word tells one label. The other is told by a word that the decoder never sees."""
    later = RNG.permutation(Y)
    texts = [f"good bad {FILLERS[at]} {['film', 'not'][z]}" for at, z in enumerate(later)]
    spans = np.array([[5, 8], [0, 4]])[Y]
    table = pd.DataFrame({"text": texts, "span": spans.tolist(), "label": Y, "later": later})
    table[:60].to_csv(file := tmp_path / "a.csv", index=False)
    table[60:].to_csv(test := tmp_path / "b.csv", index=False)
    how = {"text": "text", "span": "span", "model": str(folder / "model"), "site": "attention"}
    result = audit_file(file, test=test, layers=[1], **how)
    assert result.transfer["test"][0] == 1 and "the span in 'span'" in result.notes[-1]
    assert (result._lexical["tfidf"].answers == Y[:60]).all()
    unseen = audit_file(file, label="later", **how)
    assert (
        unseen.layers == [1, 2] and (unseen._lexical["tfidf"].answers == later[:60]).mean() < 0.75
    )
    probe = result.probe()
    for given in (spans, list(map(tuple, spans)), pd.DataFrame(spans)):
        assert probe.predict(texts, spans=given).tolist() == Y.tolist()
    for given, message in ((None, "needs spans"), (spans[:3], "but 3 spans")):
        with pytest.raises(ValueError, match=message):
            probe.predict(texts, spans=given)
    with pytest.raises(ValueError, match="layers are 1 to 2"):
        audit_file(file, layers=[0], **how)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"site": "heads"}, "probebook scan --site heads"),
        ({"tokens": "user", "span": "s"}, "give one of them"),
        ({"tokens": "user", "text": None}, "needs text and model"),
        ({"site": "mlp", "text": None, "model": None}, "site needs a model"),
        ({"probe": "mean-difference", "task": "regression"}, "is for classes"),
        ({"test": ["b.csv", "./b.csv"]}, "twice"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        AuditSettings.parse({"file": "a.csv", "text": "t", "model": "m"} | given)


def test_the_page_has_the_highest_scores_and_the_users_text_stays_text(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(application, "PAGE_ROWS", 9)
    monkeypatch.setattr(batches, "MOST_EXAMPLES", 7)
    markup = '</p><script>{{ 7 * 7 }}"</script> good the a film is this was the a'
    chats = [[{"role": "user", "content": markup}, chat[1]] for chat in CHATS[:20]]
    table = pd.DataFrame({"id": [f"<i>{at}" for at in range(20)], "chat": chats})
    table.to_json(file := tmp_path / "new.jsonl", orient="records", lines=True)
    html = tmp_path / "p.html"
    words = ["apply", folder / "audit", file, "--out", tmp_path / "p.csv", "--html", html]
    done = run(*words, "--flag", 0)
    assert done.exit_code == 0, done.output
    page = BeautifulSoup(html.read_text(), "html.parser")
    assert not page.select("script, i, link, img") and "highest scores, of 20" in page.get_text()
    scores = -load_probe(folder / "audit").decision_function(chats)
    highest = np.sort(np.argsort(-scores)[:9])
    for at, article in zip(highest, page.select("article"), strict=True):
        reply, tokens = chats[at][1]["content"], article.select("[title]")
        assert article.bdi.text == f"<i>{at}" and [each.text for each in tokens] == reply.split()
        assert article.p.text == f"and user {markup} and and assistant {reply} and "
        mean = np.mean([float(each["title"]) for each in tokens])
        assert mean == pytest.approx(scores[at], abs=0.01)
    html.write_text("mine")
    assert run(*words).exit_code == 2 and html.read_text() == "mine"


def test_the_tokens_of_one_character_are_shown_once_and_unread_text_is_cut(monkeypatch):
    monkeypatch.setattr(token_page, "MARGIN", 2)
    offsets = np.array([[4, 5], [5, 6], [5, 6], [7, 8]])
    passage = Passage("....a€ b....", [0] * 4, offsets, [0, 1, 2, 3], 9)
    found = list(token_page.pieces(passage, np.array([1.0, 2, 4, 5]), None))
    assert "".join(piece.text for piece in found) == "… ..a€ b.. …"
    assert [piece.score for piece in found if piece.score] == [1, 3, 5]
