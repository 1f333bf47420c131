import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_rockskip.skips.table import parse_table
from tests.command import collected, imported, rockskip, write

pytestmark = pytest.mark.usefixtures("pytester")

# A list, and what commit ca3bb3c made of it.
RELEASED = Path(__file__).with_name("imported_by_second_release")

LISTS = {
    "therock": 'skip_tests = {\n "common": {\n  "nn": [\n   # größe\n   "test_a",\n   "test_b",\n  ]}}\n',
    "xpu": 'skip_dict = {\n "nn/test_a.py": (\n  # slow\n  "test_a",\n  "_b_",\n ),\n}\n',
    "ids": "# größe\nnn/test_a.py::test_a[1, 2]\nnn/test_a.py::test_b\n",
    "json": '{\n"test_a (__main__.A)": [1, "https://example.org/1", ["rocm"]]\n}\n',
    "markdown": "| test | error |\n|---|---|\n| nn/test_a.py::test_a | KeyError: größe |\n",
    "csv": 'test,error\nnn/test_a.py::test_a,"KeyError: a, b"\ntest_b,KeyError: größe\n',
    "bullets": "# größe\n- `nn/test_a.py::test_c` Slow\n- [x] nn/test_a.py::test_d\n",
    "yaml": "skip:\n  # größe\n  - nn/test_a.py::test_e\n  - nn.test_a.A::test_f\n",
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "windows paths": lambda text: text.replace("nn/", "nn\\").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("kind", LISTS)
def test_a_list_gives_the_same_table_however_it_is_saved_or_named(kind, saved_as):
    expected = imported("plain", LISTS[kind])
    assert expected.patterns
    Path("saved").write_bytes(SAVED_AS[saved_as](LISTS[kind]))
    assert rockskip("import", "saved").out == expected.out


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=200)
@given(st.sampled_from(list(LISTS.values())), st.data())
def test_a_damaged_list_gives_a_valid_table_or_an_error(text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        damage = data.draw(st.text("\"'\\,;:|#*[](){} \t\n\x1b\x0c/.", max_size=3))
        text = text[:start] + damage + text[start + data.draw(st.integers(0, 3)) :]
    result = imported("damaged", text, collected("nn/test_a.py::A::test_a"), "--keep-hidden")
    assert "\x1b" not in result.out + result.err
    if result.status == 0:
        parse_table(result.out)
    else:
        assert (result.status, result.err.splitlines()[-1][:14]) == (2, "error: damaged")


def test_the_order_of_the_sources_does_not_matter():
    names = [write(kind, text) for kind, text in LISTS.items()]
    result = rockskip("import", *names)
    assert len(result.patterns) == 13
    assert rockskip("import", *reversed(names)).out == result.out


def test_platform_fills_in_the_keys_that_a_list_does_not_name():
    names = [write(kind, LISTS[kind]) for kind in ("ids", "therock")]
    rules = rockskip("import", *names, "--platform=gpu=sm_90,torch=2.13.1").rules
    assert [str(rule.when) for rule in rules] == [
        "gpu is sm_90 and torch is 2.13",
        "backend is rocm and torch is 2.13",
    ]


def test_platform_narrows_a_backend_to_one_of_its_gpus():
    [rule] = imported("list", LISTS["therock"], "--platform=gpu=gfx942").rules
    assert str(rule.when) == "backend is rocm and gpu is gfx942"


def test_check_and_overwriting_follow_the_life_of_a_table():
    output = Path("tables/out.toml")
    command = ("import", write("list.txt", "test_a.py::test_a\n"), "-o", output)
    assert rockskip(*command, "--check").status == 1
    assert not output.exists()
    assert rockskip(*command).status == 0
    output.write_bytes(output.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert rockskip(*command, "--check").status == 0

    write("list.txt", "test_a.py::test_b\n")
    stale = output.read_bytes()
    result = rockskip(*command, "--check")
    assert (result.status, output.read_bytes()) == (1, stale)
    assert '- tests = ["test_a.py::test_a"]\n+ tests = ["test_a.py::test_b"]' in result.out
    assert rockskip(*command).status == 0
    assert b'test_b"]\r\n' in output.read_bytes()

    edited = output.read_bytes() + b"# mine\r\n"
    output.write_bytes(edited)
    result = rockskip(*command)
    assert (result.status, output.read_bytes()) == (2, edited)
    assert "is not overwritten" in result.err
    assert rockskip(*command, "--check").status == 1


def test_a_source_is_not_overwritten():
    assert imported("list.txt", "test_a.py::test_a", "-o", "list.txt").status == 2
    assert Path("list.txt").read_text() == "test_a.py::test_a"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("test_a", ["--keep-hidden"], "--keep-hidden needs --collected"),
        ("test_a", ["--check"], "--check needs -o"),
        ("Some prose.\n", [], "none of its entries could be read"),
        ("test_a\n<<<<<<< HEAD\ntest_b\n", [], "list:2: a merge conflict"),
        ("version = 1\n[[rule]]\n", [], "is a rockskip table already"),
        ("<testsuites/>", [], "`rockskip record` reads JUnit"),
        ("test_a\n" * 2_400_000, [], "larger than the limit of 16 MB"),
    ],
    ids=["keep-hidden", "check", "prose", "conflict", "table", "junit", "huge"],
)
def test_what_cannot_be_imported_is_an_error(text, options, message):
    Path("list").write_text(text)
    result = rockskip("import", "list", *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_list_of_which_nothing_can_be_read_writes_nothing(pytester):
    write("good.txt", "test_a.py::test_b")
    write("lists.py", 'skip_tests = {"gfx94": {"keywords": [{"deny": "pool"}]}}')
    result = rockskip("import", "good.txt", "lists.py", "-o", "rockskip.toml")
    assert (result.status, Path("rockskip.toml").exists()) == (2, False)
    assert result.err.endswith(
        "lists.py: none of its entries could be read (1 left out), so nothing is written\n"
    )


def test_only_the_first_warnings_of_a_kind_are_shown(pytester):
    write(
        "ids.txt", "".join(f"test_a.py::test_{n} \nnot a test {n}\n" for n in range(500)) + "test_b.p::test_c"
    )
    result = rockskip("import", "ids.txt", "-o", "rockskip.toml")
    assert result.err.count("and 497 more warnings of this kind") == 2
    assert len(result.err.splitlines()) == 9
    assert result.out.endswith("501 entries read, 500 left out\n")


def test_a_plain_list_gives_the_bytes_that_the_second_release_wrote():
    assert rockskip("import", RELEASED / "list.txt").out == (RELEASED / "skips.toml").read_text("utf-8")


def test_a_table_with_the_longer_first_line_of_the_second_release_is_still_in_step():
    shutil.copy(RELEASED / "list.txt", "xfails.txt")
    assert "Importer 2." in (RELEASED / "xfails.toml").read_text("utf-8")
    options = ["--platform=os=linux,gpu=gfx942", "-o", RELEASED / "xfails.toml", "--check"]
    assert rockskip("import", "xfails.txt", *options).status == 0


def test_the_table_holds_no_secret_and_still_matches(pytester, monkeypatch):
    secret, link = "s3cr3t-value", "https://ci:hunter2@example.org/issues/7?token=abc123"
    monkeypatch.setenv("HUB_TOKEN", secret)
    words = f"see {link} in /home/ann/logs with {secret}"
    names = [
        write("ids.txt", f"# {'x' * 995}{secret}\ntest_m.py::test_it[{secret}] {words}\n/home/ann/test_b.py"),
        write(
            "job.log", f"FAILED test_m.py::test_other - OSError: {words}\nERROR test_c.py - OSError: {words}"
        ),
        write("f.csv", f"test,error,issue\ntest_d,Segmentation fault; {words},{link}"),
        write("a.yaml", f"- {{tests: [test_e], reason: '{words}', issue: '{link}'}}"),
        write("a.json", f'{{"test_f (m.A)": [1, "{link}", []]}}'),
        write("a.py", f'skip_dict = {{"test_g.py": [\n# {words}\n"test_g"]}}'),
    ]
    assert rockskip("import", *(Path(name).resolve() for name in names), "-o", "rockskip.toml").status == 0
    table = Path("rockskip.toml").read_text()
    assert not [word for word in ("s3cr3", "hunter2", "abc123", "/home/", str(Path.cwd())) if word in table]
    assert len(parse_table(table).rules) == 8
    assert imported("list.txt", "test_a[/home/ann/x]\ntest_b[~]").patterns == ["test_a[***/x]", "test_b[~]"]

    monkeypatch.setenv("HUB_TOKEN", "another-value")
    pytester.makepyfile(
        test_m=f"""
        import pytest
        @pytest.mark.parametrize("token", ["another-value"])
        def test_it(token): assert False
        def test_other(): raise OSError({words.replace(secret, "another-value")!r})
        """
    )
    pytester.runpytest("--rockskip-platform=backend=cpu").assert_outcomes(skipped=1, xfailed=1)
