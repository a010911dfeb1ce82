"""Only those who write to a folder check it, and they do so before the work."""

import numpy as np
import pytest

from probebook import audit_file
from probebook.auditing.settings import AuditSettings
from probebook.storage.runs import RunError, new_run, save_run


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Z = np.random.default_rng(0).normal(size=(60, 2))
    np.savez("features.npz", Z=Z, y=Z[:, 0] > 0)
    return "features.npz"


def test_the_default_folder_concerns_the_chapter_and_not_audit_file(file, tmp_path):
    (folder := tmp_path / "out" / "audit").mkdir(parents=True)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(RunError, match="no earlier audit"):
        AuditSettings.from_notebook({"file": file})
    assert len(audit_file(file).Z) == 60
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("out_dir", [None, "out/audit"])
def test_the_chapter_does_not_replace_the_audit_that_it_compares_with(file, tmp_path, out_dir):
    save_run(new_run("audit", {}), tmp_path / "out" / "audit")
    with pytest.raises(RunError, match="is an input"):
        AuditSettings.from_notebook({"file": file, "compare_with": "out/audit", "out_dir": out_dir})


def test_the_chapter_hands_on_what_was_given_and_no_default(file):
    given = {"test": file, "layers": "1,2", "pooling": "last", "batch_size": 3, "ignore": 7}
    settings = AuditSettings.parse(given | {"file": file, "apply_to": file, "out_dir": "report"})
    assert settings.options().keys() == given.keys() | {"truncation_side"}
    assert AuditSettings.parse({"file": file} | settings.options()) == AuditSettings.parse(
        given | {"file": file}
    )
