"""All secrets here are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip import secrecy
from pytest_rockskip.secrecy import digested, masked

TAIL = "madeUp0123456789abcdefghijklmnopqr"


@pytest.fixture(autouse=True)
def nothing_seen(monkeypatch):
    monkeypatch.setattr(secrecy, "_seen_values", set())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("403 for https://ci:pw@hub.example.org/m?token=abc.", "403 for https://***@hub.example.org/m?***."),
        ("git+ssh://ci:p@ss@example.org/r", "git+ssh://***@example.org/r"),
        ("postgres://ci:pa/ss@example.org/r", "postgres://***@example.org/r"),
        ("with url: /api/m?sig=abc&x=1 (Caused by", "with url: /api/m?*** (Caused by"),
        ("'https://example.org/m?a=1' is gone", "'https://example.org/m?***' is gone"),
        (f"bad hf_{TAIL}!", "bad ***!"),
        (f"test_a[ghp_{TAIL}-1]", "test_a[***-1]"),
        ("assert 'ghp_madeUp01...abcdefghijklm' == 'hf_m[21 chars]nopqr'", "assert '***' == '***'"),
        (f"ghp_{TAIL}/home/ada/x", "***~/x"),
        (f"sk-proj-{TAIL}", "***"),
        ("id AKIA" + "MADEUP0123456789", "id ***"),
        ("{'Authorization': 'Basic Y2k6cGFzc3dvcmQ='}", "{'Authorization': 'Basic ***'}"),
        (f"sent Bearer {TAIL}", "sent Bearer ***"),
        ("a -----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- b", "a *** b"),
        ("open /home/ada/.cache/x and /Users/ada", "open ~/.cache/x and ~"),
        ("g++ -I/root/include file:///home/ada/x", "g++ -I~/include file://~/x"),
        (r"C:\Users\Ada L\x.py and 'c:\\Users\\ada\\y'", r"~\x.py and '~\\y'"),
    ],
)
def test_what_is_masked(text, expected):
    assert masked(text) == expected
    assert masked(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Could not run 'aten::fft_c2c' with a ? b : c",
        "see https://example.org:8080/a@b and https://example.org/issues/3#top?",
        "tests/home/ada/test_a.py::test_root and /rooted/x",
        "test_hf_model_with_a_rather_long_name_that_goes_on[task-sk-learn-compatible-estimator]",
        "Bearer authentication-is-required",
        "assert 'hf_hub_downl...ad_the_model' == 'sk-learn...estimator'",
    ],
)
def test_what_is_left_alone(text):
    assert masked(text) == digested(text) == text


@pytest.mark.parametrize("name", ["HF_TOKEN", "db_password", "PGPASSWORD", "apiKey", "AWS_SECRET_ACCESS_KEY"])
def test_the_value_of_a_secret_variable(monkeypatch, name):
    monkeypatch.setenv(name, "open se\\same")
    assert masked("open se\\same, 'open se\\\\same', open%20se%5Csame") == "***, '***', ***"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_TOKENS", "12800000"),
        ("TOKENIZER", "bert-base"),
        ("MONKEY_PATCH", "torch.add"),
        ("KEY", "1234567"),
    ],
)
def test_other_variables_are_no_secret(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert masked(f"got {value}") == f"got {value}"


def test_a_value_stays_secret_once_it_is_unset(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "open-sesame")
    secrecy.remember_environment()
    monkeypatch.delenv("A_TOKEN")
    assert masked("open-sesame") == "***"


def test_the_ends_of_a_value_that_pytest_shortened(monkeypatch):
    monkeypatch.setenv("A_TOKEN", TAIL)
    assert masked(f"assert '{TAIL[:12]}...{TAIL[-13:]}' == 'm...r'") == "assert '***' == 'm...r'"


def test_the_pieces_of_a_value_that_unittest_or_tmp_path_left(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "open-sesame-and-the-forty-thieves")
    assert masked("'open[16 chars]forty-thieves' != 'a[9 chars]b'") == "'***' != 'a[9 chars]b'"
    assert masked("/pytest-3/test_it_open_sesame_and_the_fo0/a") == "/pytest-3/test_it_***0/a"


def test_a_value_as_bytes(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "ouvre-toi-sésame")
    assert masked(repr("ouvre-toi-sésame".encode())) == "b'***'"


def test_a_value_that_is_set_between_two_calls(monkeypatch):
    assert masked("open-sesame") == "open-sesame"
    monkeypatch.setenv("A_TOKEN", "open-sesame")
    assert masked("open-sesame") == "***"


def test_a_home_in_an_unusual_place(monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, "/scratch/ada")
    assert masked("/scratch/ada/x, /scratch/adam/x") == "~/x, /scratch/adam/x"


def test_a_digest_tells_secrets_apart():
    first, second = (digested(f"load('https://ci:{password}@example.org')") for password in ("one", "two"))
    assert first != second
    assert "one" not in first
    assert digested(first) == first


AROUND = st.lists(st.sampled_from([*"a1 /:@?='.\n", "://", "...", "/home/"]), max_size=12).map("".join)


@given(
    AROUND,
    AROUND,
    st.sampled_from([f" hf_{TAIL} ", f" https://ci:{TAIL}@x.org ", f" http://x.org?k={TAIL} "]),
)
def test_no_neighbouring_text_lets_a_secret_through(before, after, secret):
    assert TAIL not in masked(before + secret + after)
    assert TAIL not in digested(before + secret + after)
