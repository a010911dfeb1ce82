import pytest

from probebook.inputs.examples import InputError
from probebook.inputs.read import read_examples


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads a file made of text, bytes or rows of cells; ``None`` reads one that is there."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="data.csv", sep=",", **options):
        if isinstance(content, list):
            content = "".join(sep.join(map(str, row)) + "\n" for row in content)
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_examples(name, **options)

    return read


@pytest.fixture
def refusal(read):
    """The message with which a file is refused: one line, which starts with the file's name."""

    def refusal(content, name="data.csv", **options):
        with pytest.raises(InputError) as caught:
            read(content, name, **options)
        (line,) = str(caught.value).splitlines()
        assert line.startswith(name)
        return line

    return refusal


@pytest.fixture
def rows():
    """A header and twelve examples."""
    return [["width", "valid", "label"]] + [
        [i * 0.25 - 1.5, i % 3, ["cat", "café"][i % 2]] for i in range(12)
    ]
