import errno
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from probebook.storage import atomic, runs
from probebook.storage.runs import RunError, check_destination, load_run, new_run, save_run


@pytest.fixture
def run():
    run = new_run("test", {"seed": 1})
    run.put_table("a.csv", pd.DataFrame({"x": [1 / 3]}))
    run.put_table("b.csv.gz", pd.DataFrame({"id": ["p", "q"]}))
    run.put_arrays("weights/w.safetensors", {"w": np.arange(6.0).reshape(2, 3).T})
    return run


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_comes_back_as_it_was(run, tmp_path):
    save_run(run, tmp_path / "new" / "run")
    loaded = load_run(tmp_path / "new" / "run")
    assert (loaded.config, loaded.files, loaded.fresh) == (run.config, run.files, False)
    assert loaded.table("a.csv")["x"].item() == 0.333333
    assert loaded.arrays("weights/w.safetensors")["w"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_a_new_run_replaces_the_old_one_and_nothing_else(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    save_run(run, tmp_path)
    check_destination(tmp_path)
    del run.files["a.csv"]
    save_run(run, tmp_path)
    names = {path.name for path in snapshot(tmp_path)}
    assert names == {"notes.txt", "config.json", "b.csv.gz", "w.safetensors"}


@pytest.mark.parametrize("name", ["config.json", "a.csv", "weights/w.safetensors"])
def test_other_peoples_files_are_never_overwritten(run, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(RunError, match=name):
        save_run(run, tmp_path)
    assert list(snapshot(tmp_path).values()) == [b"{}"]


@pytest.mark.parametrize("save", [save_run, lambda run, to: check_destination(to, "test")])
def test_an_edited_run_and_that_of_another_chapter_stay(run, tmp_path, save):
    save_run(new_run("audit", {}), tmp_path / "audit")
    save_run(run, tmp_path / "edited")
    (tmp_path / "edited" / "a.csv").write_text("x,mine")
    before = snapshot(tmp_path)
    for name, message in {"audit": "a run of 'audit'", "edited": "a.csv has been edited"}.items():
        with pytest.raises(RunError, match=message):
            save(run, tmp_path / name)
    assert snapshot(tmp_path) == before


def test_a_link_that_leads_nowhere_is_the_users_too(run, tmp_path):
    (tmp_path / "a.csv").symlink_to("unmounted/a.csv")
    with pytest.raises(RunError, match=r"a\.csv"):
        save_run(run, tmp_path)


def test_a_run_is_not_replaced_by_one_that_reads_it(run, tmp_path):
    save_run(run, folder := tmp_path / "run")
    (tmp_path / "link.csv").symlink_to(folder / "a.csv")
    (folder / "mine.csv").write_text("mine")
    runs.check_inputs_stay(folder, [folder / "mine.csv", None])
    for given in (folder / "weights" / ".." / "a.csv", tmp_path / "link.csv", folder):
        with pytest.raises(RunError, match="is an input"):
            runs.check_inputs_stay(folder, [given])


def test_a_bad_destination_is_refused_beforehand(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    for folder in (tmp_path, tmp_path / "results.csv" / "run"):
        with pytest.raises(OSError, match=re.escape(str(folder))):
            check_destination(folder)


@pytest.mark.parametrize("earlier", [True, False])
def test_a_full_disk_changes_nothing(run, tmp_path, monkeypatch, earlier):
    if earlier:
        save_run(run, tmp_path / "run")
    before, write = snapshot(tmp_path), Path.write_bytes

    def failing(path, content):
        if path.name == "b.csv.gz":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", failing)
    run.put_table("a.csv", pd.DataFrame({"x": [2]}))
    with pytest.raises(OSError, match=f"folder {tmp_path}.* cannot be written: No space"):
        save_run(run, tmp_path / "run")
    assert snapshot(tmp_path) == before and (tmp_path / "run").exists() == earlier


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "a.csv").write_text("x\n0.9\n"), r"a\.csv has changed"),
        (lambda folder: (folder / "a.csv").unlink(), r"a\.csv is missing"),
        (lambda folder: (folder / "config.json").write_text("{"), "is not a run"),
        (lambda folder: edit(folder, format_version=99), "upgrade probebook"),
        (lambda folder: edit(folder, files={"../x": ""}), "outside its folder"),
    ],
)
def test_a_damaged_run_is_refused(run, tmp_path, change, message):
    save_run(run, tmp_path)
    change(tmp_path)
    with pytest.raises(RunError, match=message):
        load_run(tmp_path)


def edit(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("earlier", [True, False])
def test_of_two_runs_saved_at_once_both_finish_and_one_stays_whole(run, tmp_path, earlier):
    start = threading.Barrier(2, timeout=60)

    def save(name, folder):
        mine = new_run("test", {"name": name})
        mine.files = {f"{each}.csv": name.encode() for each in ("a", "b", "c", "d", name)}
        start.wait()
        runs.check_replaceable(folder, "test")
        check_destination(folder)
        save_run(mine, folder)

    for folder in (tmp_path / str(trial) / "run" for trial in range(25)):
        if earlier:
            save_run(run, folder)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(save, ["first", "second"], [folder] * 2))
        loaded = load_run(folder)
        assert set(loaded.files.values()) == {loaded.config["settings"]["name"].encode()}
        assert len(snapshot(folder.parent)) == len(loaded.files) + 1


def test_a_folder_that_stays_locked_is_refused_and_left_as_it_was(run, tmp_path, monkeypatch):
    save_run(run, tmp_path)
    before = snapshot(tmp_path)
    monkeypatch.setattr(atomic, "LOCK_SECONDS", 0.01)
    with atomic.folder_lock(tmp_path), ThreadPoolExecutor(1) as pool:
        error = pool.submit(save_run, new_run("test", {}), tmp_path).exception()
    assert f"Another run is writing to {tmp_path}" in str(error) and snapshot(tmp_path) == before
