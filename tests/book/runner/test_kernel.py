import json
import os
import sys

import nbformat
import pytest

from probebook_book.runner import launch


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """The value of some code, as a chapter that holds nothing else prints it."""

    def evaluate(code):
        cells = [nbformat.v4.new_code_cell(each) for each in ("out_dir = None", code)]
        cells[0].metadata["tags"] = ["parameters"]
        kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})
        nbformat.write(notebook, tmp_path / "where.ipynb")
        monkeypatch.setattr(launch, "pages", lambda: {"where": tmp_path / "where.ipynb"})
        executed = nbformat.reads(launch.execute("where", {}, tmp_path).decode(), 4)
        return executed.cells[-1].outputs[0].data["text/plain"]

    return evaluate


def test_a_chapter_runs_in_this_python_although_the_user_has_another(
    evaluate, tmp_path, monkeypatch
):
    (theirs := tmp_path / "home/kernels/python3").mkdir(parents=True)
    command = [sys.executable, "-c", "raise SystemExit('the kernel of another environment')"]
    spec = {"argv": command, "display_name": "Theirs", "language": "python"}
    (theirs / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "0")  # as outside a virtual environment
    monkeypatch.delenv("JUPYTER_PATH", raising=False)

    assert evaluate("import sys; sys.prefix") == repr(sys.prefix)
    assert "JUPYTER_PATH" not in os.environ
