import contextlib
import os
from types import SimpleNamespace

import pytest

from pytest_rockskip import files
from pytest_rockskip.files import open_text, read_text, read_text_file
from pytest_rockskip.messages import RockskipError


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_way_to_save_a_text_reads_alike_and_an_edit_is_saved_that_way(
    tmp_path, encoding, mark, newline
):
    path = tmp_path / "file"
    path.write_bytes(f"{mark}a{newline}é{newline}".encode(encoding))
    with open_text(path, max_megabytes=1) as stream:
        assert read_text(path, max_megabytes=1) == stream.read() == "a\né\n"
    saved = read_text_file(path, max_megabytes=1)
    assert saved.encode("b\nc\n") == f"{mark}b{newline}c{newline}".encode(encoding)


@pytest.mark.parametrize("data", [b"a\ncaf\xe9", b"\xef\xbb\xbfa\ncaf\xe9", "a\nb".encode("utf-16") + b"c"])
def test_bytes_that_are_no_text_are_refused_with_their_line(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(RockskipError, match=r"file:2: not valid UTF-.*save it as UTF-8"):
        read_text(tmp_path / "file", max_megabytes=1)


@pytest.mark.parametrize(("refusals", "content"), [(3, b"new"), (100, b"old")])
def test_on_windows_a_file_that_a_scanner_holds_is_tried_again(tmp_path, monkeypatch, refusals, content):
    """Windows is simulated."""
    path, answers, replace = tmp_path / "file", iter(range(refusals)), os.replace
    path.write_bytes(b"old")

    def refusing(*paths):
        if next(answers, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(*paths)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(os, "replace", refusing)
    with pytest.raises(RockskipError, match="denied") if content == b"old" else contextlib.nullcontext():
        files.write_atomically(path, b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])
