"""A process is killed at each of its renames and removals in turn, and then the work is rerun."""

import os
import shutil
from itertools import count

import pytest

from probebook.storage import atomic, sealed
from probebook.storage.receipts import write_output
from probebook.storage.runs import check_replaceable, load_run, new_run, save_run

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks."),
    pytest.mark.filterwarnings("ignore:.*use of fork"),
]


def killed(step, work, *arguments):
    """Whether ``work`` got as far as that step, where its process dies without cleaning up."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        return status == 9
    steps = count()

    def fatal(call):
        return lambda *a, **k: os._exit(9) if next(steps) == step else call(*a, **k)

    try:
        for name in ("rename", "replace", "rmdir"):
            setattr(os, name, fatal(getattr(os, name)))
        work(*arguments)
        os._exit(0)
    finally:
        os._exit(1)


def run_of(name):
    run = new_run("test", {"name": name})
    run.files = {file: name.encode() for file in ("a.csv", "figures/b.png", f"{name}.csv")}
    return run


def names(folder):
    return {path.name for path in folder.rglob("*")}


@pytest.mark.parametrize("earlier", ["run", "notebook", "nothing"])
def test_a_killed_save_loses_nothing_and_a_rerun_leaves_no_draft(tmp_path, earlier):
    for step in count():
        folder = tmp_path / str(step) / "out"
        if earlier == "run":
            save_run(run_of("old"), folder)
        if earlier != "nothing":
            atomic.write_file(folder / "mine.ipynb", b"mine")
        if not killed(step, save_run, run_of("new"), folder):
            break
        if earlier == "run":
            killed(step // 2, load_run, folder)  # The repair may be killed too.
            found = load_run(folder)
            assert found.files == run_of(found.config["settings"]["name"]).files
        check_replaceable(folder, "test")
        save_run(run_of("last"), folder)
        expected = {"out", "config.json", "a.csv", "figures", "b.png", "last.csv"}
        assert names(folder.parent) == expected | (
            {"mine.ipynb"} if earlier != "nothing" else set()
        )
    assert step >= {"run": 8, "notebook": 4, "nothing": 1}[earlier]


def test_a_killed_replacement_of_a_whole_folder_gives_the_previous_one_back(tmp_path):
    def replace(folder, content):
        with atomic.replace_folder(folder) as draft:
            (draft / "file").write_text(content)

    found = []
    for step in count():
        replace(folder := tmp_path / str(step) / "run", "old")
        if not killed(step, replace, folder, "new"):
            break
        with pytest.raises(ZeroDivisionError), atomic.replace_folder(folder):
            raise ZeroDivisionError
        found.append((folder / "file").read_text())
        assert names(folder.parent) == {"run", "file"}
    assert found == ["old", "old", "new", "new"]


def test_a_killed_output_can_be_written_again(tmp_path):
    write_output(path := tmp_path / "p.csv", b"old")
    for step in (0, 1):
        assert killed(step, write_output, path, b"new") and path.read_bytes() == b"old"
        write_output(path, b"old")
        assert names(tmp_path) == {"p.csv", ".p.csv.probebook"}


def test_the_cache_drops_a_dead_draft_of_any_name_and_keeps_a_live_one(tmp_path):
    assert killed(0, sealed.write, tmp_path / "shard.npy", b"first")
    (dead,) = tmp_path.glob("*.partial")
    with atomic.draft_of(tmp_path / "other.npy") as live:
        live.write_bytes(b"half")
        sealed.write(tmp_path / "shard.npy", b"second")
        assert not killed(99, atomic.write_file, tmp_path / "other.npy", b"rival")
        assert live.exists() and not dead.exists()
    assert not list(tmp_path.glob(".*"))


def test_the_earlier_run_comes_back_even_if_the_user_has_removed_the_draft(tmp_path):
    save_run(run_of("old"), tmp_path)
    assert killed(6, save_run, run_of("new"), tmp_path)
    shutil.rmtree(tmp_path / ".probebook.partial")
    assert load_run(tmp_path).files == run_of("old").files
