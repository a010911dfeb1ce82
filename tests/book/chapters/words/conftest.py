import numpy as np
import pytest

# "film" is a noun after an article and a verb after "not". The tag NA must stay a tag.
PHRASES = [
    [("the", "DET"), ("film", "NOUN")],
    [("a", "DET"), ("movie", "NOUN")],
    [("not", "NA"), ("film", "VERB")],
    [("is", "VERB"), ("good", "ADJ")],
    [("was", "VERB"), ("bad", "ADJ")],
]


def conllu(sentences):
    """Only nouns have a Number: singular for "film", and plural for any other."""
    lines = []
    for number, sentence in enumerate(sentences):
        lines.append(f"# sent_id = s{number}")
        for at, (form, tag) in enumerate(sentence, 1):
            feats = "_" if tag != "NOUN" else "Number=Sing" if form == "film" else "Number=Plur"
            lines.append(f"{at}\t{form}\t{form}\t{tag}\t_\t{feats}\t0\tdep\t_\t_")
        lines.append("")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="session")
def treebank(tmp_path_factory):
    """The three files as parameters. Each later part ends in a new word with a new tag."""
    rng, folder, files = np.random.default_rng(0), tmp_path_factory.mktemp("treebank"), {}
    for part, count in {"train": 90, "dev": 30, "test": 40}.items():
        drawn = rng.integers(len(PHRASES), size=(count, 2))
        sentences = [PHRASES[first] + PHRASES[second] for first, second in drawn]
        sentences += [[("Great", "INTJ")]] * (part != "train")
        files[f"{part}_file"] = folder / f"{part}.conllu"
        files[f"{part}_file"].write_text(conllu(sentences))
    return files
