import pytest


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch, request):
    if "pytester" not in request.fixturenames:
        monkeypatch.chdir(tmp_path)
