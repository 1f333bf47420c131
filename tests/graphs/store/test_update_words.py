from pathlib import Path

import pytest

from pytest_rockskip.graphs.store.update_words import words_to_update


@pytest.mark.parametrize(
    ("arguments", "paths", "kept"),
    [
        ("tests -m slow --device cpu --run-large", "tests", "-m slow --device cpu --run-large"),
        ("-qx -vv -n 4 -kmlp --junitxml out.xml --rockskip-received=out --lf -- tests", "tests", ""),
        ("--splits 4 --group 2 --snapshot-update @ids.txt -o a=b", "a.py", "-o a=b"),
        ("src --cov src", "src", "--cov src"),
        ("--cov src src", "src", "--cov src"),
        (
            "--hub-token=zebra --password zebra --max-tokens=8",
            "",
            "--hub-token=*** --password *** --max-tokens=8",
        ),
        ("--hub https://ci:zebra@example.org/a?b=c", "", "--hub https://***@example.org/a?***"),
        (
            "-c /home/zebra/p/ci.ini --rootdir=/home/zebra/p --data=/srv/a",
            "",
            "-c ci.ini --rootdir=. --data=/srv/a",
        ),
    ],
)
def test_the_projects_options_stay_and_the_runs_own_go(arguments, paths, kept):
    words = words_to_update(arguments.split(), paths.split(), ["a.py::test"], Path("/home/zebra/p"))
    assert words == ["pytest", "a.py::test", "--snapshot-update", *kept.split()]
