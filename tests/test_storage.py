"""The store and the files that we write: nothing damaged is served, and nothing foreign is lost."""

import errno
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from damsl_registry import UserError
from damsl_toolkit.storage import atomic, formats
from damsl_toolkit.storage.output import check_folder, check_output, write_csv
from damsl_toolkit.storage.store import Store

A, B = "a" * 24, "b" * 24
NOBODY = 65534
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def write(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


@contextmanager
def unprivileged():
    """Root may write anywhere, so it becomes another user for a while."""
    if os.geteuid() != 0:
        yield
        return
    Path().chmod(0o777)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@posix
@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("how", ["clear", "trim"])
def test_the_store_deletes_only_its_own_entries(home, cli, monkeypatch, linked, how):
    if linked:
        home.mkdir()
        (home / "cache").symlink_to(write("disk/notes.txt").parent.resolve())
    names = ["thesis.tex", ".draft.partial", "features/mine.safetensors", f"features/{A}/x.json"]
    mine = [write(home / "cache" / name) for name in (*names, f"users/{A}/{B}.json")]
    mine += [write(home / "weights" / "best.pt"), write(f"photos/{B}.json").resolve()]
    for link, target in (("photos", mine[-1].parent), (f"features/{A}/{A}.json", mine[0])):
        (home / "cache" / link).symlink_to(target)
        mine.append(home / "cache" / link)
    of_the_first_release = [
        f"features/{A}/{B}.safetensors",
        f"features/{A}/{B}-0123456789ab.safetensors",
        f"scores/{A}/{B}.safetensors",
        f"outcomes/{A}/{B}.json",
        f"outcomes/{A}/{B}-published.json",
        f"outcomes/{A}/.{'c' * 32}.partial",
    ]
    ours = [write(home / "cache" / name) for name in of_the_first_release]
    for file in ours:
        os.utime(file, (0, 0))
    Store(home).put_json("any/key at all", {"x": 1})
    assert Store(home).get_json("any/key at all") == {"x": 1}
    if how == "clear":
        assert cli("store", "--clear").code == 0
    else:
        monkeypatch.setenv("DAMSL_CACHE_GB", "0")
        Store(home).trim()
    assert all(file.exists() for file in mine)
    assert not any(file.exists() for file in ours)
    assert Store(home).get_json("any/key at all") is None
    assert Store(home).sizes()["cache"] == 0


def damaged_copies(whole):
    yield from (whole[:-16] + bytes(16), whole[:-1], b"", bytes(len(whole)))
    for index in range(len(whole)):
        for bit in (1, 4):
            yield whole[:index] + bytes([whole[index] ^ bit]) + whole[index + 1 :]


def test_a_cache_entry_with_any_byte_changed_is_a_miss(home):
    store, key = Store(home), f"features/{A}/{B}"
    store.put_tensors(key, {"features": torch.arange(1.0, 13).view(3, 4)})
    store.put_json(key, {"predictions": [1, 2, 3], "seconds": 0.25})
    assert store.get_tensors(key)["features"].sum() == 78
    for get, suffix in ((store.get_tensors, "safetensors"), (store.get_json, "json")):
        file = store.cache / f"{key}.{suffix}"
        for content in damaged_copies(file.read_bytes()):
            file.write_bytes(content)
            assert get(key) is None, content


def test_a_model_with_any_byte_changed_is_refused():
    file = Path("model")
    tensors = {
        "w": torch.ones(2, 2, dtype=torch.bfloat16),
        "n": torch.tensor(3),
        "e": torch.ones(0),
    }
    formats.write_tensors(file, "model", tensors, {"classes": ["café"], "sizes": {1: (2, 0.1)}})
    assert formats.read_tensors(file, "model")[1]["classes"] == ["café"]
    for content in damaged_copies(file.read_bytes()):
        file.write_bytes(content)
        with pytest.raises(UserError, match=r"damaged|newer release"):
            formats.read_tensors(file, "model")


@posix
def test_a_pipe_is_written_through():
    os.mkfifo(pipe := Path("pipe"))
    check_output(pipe, pipe)
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        write_csv(pipe, ["a"], [[1]])
    assert read.result() == "a\n1\n"
    assert pipe.is_fifo()


@posix
def test_a_device_is_written_through():
    ours, terminal = os.openpty()
    device = Path(os.ttyname(terminal))
    atomic.write_text(device, "text")
    assert os.read(ours, 10) == b"text"
    assert device.is_char_device()
    os.close(terminal)
    os.close(ours)


@posix
def test_standard_output_that_is_a_file_is_added_to(capfd):
    print("earlier", flush=True)
    atomic.write_text(Path("/dev/stdout"), "text")
    assert capfd.readouterr().out == "earlier\ntext"


@posix
def test_a_read_only_file_is_refused_even_to_root():
    (file := write("kept.csv")).chmod(0o444)
    with pytest.raises(UserError, match=r"kept.csv.*read-only"):
        check_output(file)
    with pytest.raises(PermissionError, match=r"kept\.csv"):
        atomic.write_text(file, "new")
    assert file.read_text() == "mine"


@posix
def test_a_private_file_stays_private_and_a_link_stays_a_link():
    (file := write("private.csv")).chmod(0o600)
    owner = NOBODY if os.geteuid() == 0 else os.geteuid()
    os.chown(file, owner, -1)
    (link := Path("link.csv")).symlink_to(file)
    with atomic.replacing(link) as partial:
        assert stat.S_IMODE(partial.stat().st_mode) == 0o600
        partial.write_text("new")
    assert link.is_symlink()
    assert file.read_text() == "new"
    assert (stat.S_IMODE(file.stat().st_mode), file.stat().st_uid) == (0o600, owner)


@posix
def test_a_file_of_tensors_gets_the_mode_that_a_text_file_would():
    (old := write("old.damsl")).chmod(0o640)
    for file in (old, new := Path("new.damsl")):
        formats.write_tensors(file, "model", {"a": torch.ones(2)})
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
    assert new.stat().st_mode == write("plain.txt").stat().st_mode


def test_tensors_that_share_memory_are_saved_whole():
    grid = torch.arange(12.0).view(3, 4)
    tensors = {"row": grid[1], "grid": grid, "again": grid, "turned": grid.T, "none": grid[:0]}
    tensors["alone"] = grid.clone()[2]
    formats.write_tensors(Path("file"), "weights", tensors)
    torch.testing.assert_close(formats.read_tensors(Path("file"), "weights")[0], tensors)


@posix
def test_tensors_that_do_not_fit_the_disk_leave_the_old_file():
    import resource

    file, limits = write("model.damsl"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(UserError, match=r"Cannot write model\.damsl.*File too large"):
            formats.write_tensors(file, "model", {"a": torch.ones(2**20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(own.name, own.read_text()) for own in Path().iterdir()] == [("model.damsl", "mine")]


@pytest.mark.parametrize("name", ["new/", "new/.", "."])
def test_a_folder_is_no_output_file(cli, name):
    ran = cli("boost", write("scores.csv"), "-o", name)
    assert (ran.code, "is a folder" in ran.err) == (2, True)
    assert not Path("new").exists()


@posix
def test_an_unwritable_place_is_found_before_the_work():
    Path("locked").mkdir(0o555)
    write("file")
    with unprivileged():
        check_output("fine/out.csv")
        for name in ("locked/out.csv", "locked/deeper/out.csv", "file/out.csv"):
            with pytest.raises(UserError, match=f"Cannot write {name}"):
                check_output(name)
        with pytest.raises(UserError, match="Cannot write in locked"):
            check_folder("locked")
    assert not list(Path("fine").iterdir())


def test_a_failed_write_names_its_file_and_loses_nothing():
    def rows():
        yield [1]
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match=r"No space left on device: 'out\.csv'"):
        write_csv(write("out.csv"), ["a"], rows())
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("out.csv", "mine")]


def test_a_file_that_is_open_on_windows_is_waited_for_or_left(home, monkeypatch):
    def replace(partial, target):
        if refusals:
            raise refusals.pop()
        os.rename(partial, target)

    refusals = [PermissionError(errno.EACCES, "Access is denied")] * 3
    monkeypatch.setattr(atomic, "WINDOWS", True)
    monkeypatch.setattr(os, "replace", replace)
    Store(home).put_json("key", {})
    assert Store(home).sizes()["cache"] == 0
    atomic.write_text(Path("out.txt"), "new")
    assert Path("out.txt").read_text() == "new"
