import json
import shutil
import subprocess
import sys

import pytest

from pytest_rockskip.messages import quote_for_windows

QUOTED = {
    "a/b.py::test": "a/b.py::test",
    "--rootdir=a.b": "--rootdir=a.b",
    "-p:x": '"-p:x"',
    "t[a&b]": '"t[a&b]"',
    't["a"]': '"t[""a""]"',
    "t[$a'&b`n]": '"t[`$a\'&b``n]"',
    "t[\u201ca\u201d;b]": '"t[`\u201ca`\u201d;b]"',
    "C:\\my tests\\": '"C:\\my tests\\"',
}


def test_words_are_quoted_for_powershell():
    assert {word: quote_for_windows(word) for word in QUOTED} == QUOTED


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell 7")
def test_powershell_passes_each_word_on_unchanged(tmp_path):
    words = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *QUOTED]
    script = tmp_path / "pasted.ps1"
    script.write_text("& " + " ".join(map(quote_for_windows, words)), encoding="utf-8-sig")
    done = subprocess.run(["pwsh", "-NoProfile", "-File", script], capture_output=True, check=True)
    assert json.loads(done.stdout) == list(QUOTED)
