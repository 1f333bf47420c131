import codecs
import dataclasses
import json
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.index import RuleIndex, winning_rule
from pytest_rockskip.skips.table import MAX_MEGABYTES, bundled_table, load_table, parse_table
from pytest_rockskip.skips.toml_lines import load_toml
from tests.skips.project import rule, table

FORMAT_1 = Path(__file__).with_name("format_1.toml")


def action_on(rules, platform, node_id):
    index = RuleIndex(rule for rule in rules if rule.applies_on(Platform.parse(platform)))
    winner = winning_rule(match.rule for match in index.matches(node_id))
    return winner and winner.action


@pytest.mark.parametrize(
    ("platform", "node_id", "action"),
    [
        ("os=windows,gpu=gfx1100,torch=2.12", "test_conv.py::TestConv::test_depthwise_cuda", "xfail"),
        ("os=windows,gpu=gfx1151,torch=2.13,rocm=7.1", "a/gpu/test_rnn.py::test_dropout[a::b]", "xfail"),
        ("os=windows,gpu=gfx1151,torch=2.13,rocm=7.14", "a/gpu/test_rnn.py::test_dropout[a::b]", None),
        ("tag=asan", "distributed/rpc/test_a.py::test_a", "skip"),
        ("gpu=sm_90,cuda=12.8", "a/test_fork.py::test_a", "skip"),
        ("gpu=sm_90,cuda=12.8", "a/test_fork.py::TestSpawn::test_a", "run"),
        ("gpu=gfx942,python=3.14.1", "test_a.py::test_print[1]", "flaky"),
    ],
)
def test_format_1_keeps_its_meaning(platform, node_id, action):
    assert action_on(load_table(FORMAT_1).rules, platform, node_id) == action


def test_format_1_keeps_its_fields():
    rules = load_table(FORMAT_1, FORMAT_1.parent).rules
    first = rules[0]
    assert first.reported_reason.endswith("this layout (https://example.org/issues/12) - format_1.toml:5")
    assert (first.error, first.audit) == ("RuntimeError: miopen*Error", False)
    assert [first.is_expired(date(2027, 3, day)) for day in (1, 2)] == [False, True]
    assert [pattern.line for pattern in first.patterns] == [7, 8]
    assert [rule.line for rule in rules] == [5, 19, 24, 29]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", " \t\n").encode(),
        lambda text: text.replace('test_print"', 'test_print "').rstrip().encode(),
    ],
    ids=["bom", "powershell", "crlf", "trailing spaces", "space in a pattern"],
)
def test_however_it_is_saved_a_table_reads_the_same(tmp_path, save):
    path = tmp_path / FORMAT_1.name
    path.write_bytes(save(FORMAT_1.read_text()))
    assert load_table(path, tmp_path) == dataclasses.replace(load_table(FORMAT_1, FORMAT_1.parent), path=path)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "no version"),
        ("\nversion = 2\nnew = 1\n", 2, "format version 2, newer .* upgrade"),
        ('version = "1"', 1, "must be the number 1"),
        ("version = true", 1, "must be the number 1"),
        (table("[[rules]]\n"), 2, "did you mean 'rule'"),
        (table("[rule]\n"), 2, "double brackets"),
        (table('tags = "asan"\n'), 2, "list of strings"),
        (table('[[rule]]\nreason = "r"\n'), 2, "no tests"),
        (table(rule("a"), '[[rule]]\ntests = ["a"]\n'), 5, "no reason"),
        (table(rule()), 3, "one or more"),
        (table('[[rule]]\ntests = [\n"a",\n1,\n]'), 5, "must be a string"),
        (table('[[rule]]\ntests = [\n"a", # "]\n"t.py::",\n]'), 5, "bad pattern"),
        (table('[[rule]]\ntests = [\n"a"\n"b",\n]'), 5, "comma"),
        (table('[[rule]]\ntests = ["a\\unit\\t.py"]'), 3, "single quotes"),
        (table('[[rule]]\ntests = ["a\\t.py"]'), 3, "single quotes"),
        (table("<<<<<<< HEAD\n"), 2, "merge conflict"),
        (table("tags = [\u201ca\u201d]\n"), 2, "curly"),
        (table("tags =\u00a0[]\n"), 2, "no-break space"),
        (table('tags = ["a",\n\n'), 2, "not valid TOML"),
        (table(rule("a", reason=" ")), 4, "not empty"),
        (table(rule("a", wehn="{}")), 5, "did you mean 'when'"),
        (table(rule("a", gpu='"gfx942"')), 5, "did you mean when = { gpu"),
        (table(rule("a", tags='["asan"]')), 5, "top of the table"),
        (table(rule("a", action="xfial")), 5, "did you mean 'xfail'"),
        (table(rule("a", error="")), 5, "not empty"),
        (table(rule("a", expires='"soon"')), 5, "must be a date"),
        (table(rule("a", expires="2027-03-01 10:00:00")), 5, "must be a date"),
        (table(rule("a", audit='"no"')), 5, "true or false"),
        (table(rule("a", when='"linux"')), 5, "must be a table"),
        (table(rule("a", when="[]")), 5, "empty list"),
        (table(rule("a", unless="{}")), 5, "lift the rule everywhere"),
        (table(rule("a", when="{ gpu = [] }")), 5, "never holds"),
        (table(rule("a", when='[\n{ os = "linux" },\n{ gup = "x" },\n]')), 7, "did you mean 'gpu'"),
        (table(rule("a"), '[rule.when]\n"os" = "widnows"\n'), 6, "did you mean 'windows'"),
        (table(rule("a"), 'when . backend = "rcom"\n'), 5, "did you mean 'rocm'"),
        (table(rule("a", when='{ gpu = "gfx94" }')), 5, "did you mean 'gfx94X'"),
        (table(rule("a", when='{ gpu = "gfx120" }')), 5, "did you mean 'gfx120X'"),
        (table(rule("a", when='{ gpu = "gfx99X" }')), 5, "unknown gpu"),
        (table(rule("a", when='{ gpu = "mi3*" }')), 5, "unknown gpu"),
        (table(rule("a", when="{ torch = 2.10 }")), 5, "in quotes"),
        (table(rule("a", when='{ torch = "=>2.1" }')), 5, "neither a series"),
        (table(rule("a", when='{ torch = "2.x" }')), 5, "neither a series"),
        (table(rule("a", when='{ torch = "" }')), 5, "neither a series"),
        (table(rule("a", when='{ tag = "asan" }')), 5, "declare it"),
        (table('tags = ["asan"]\n', rule("a", when='{ tag = "asna" }')), 6, "did you mean 'asan'"),
        pytest.param(table("a = " + "[" * 100_000), 2, "limit of 16 levels", id="deep lists"),
        pytest.param(table("a." * 100_000 + "a = 1"), 2, "limit of 16 levels", id="deep keys"),
        pytest.param(table('"a".' * 100_000 + "a = 1"), 2, "limit of 16 levels", id="deep quoted keys"),
        pytest.param(table("a = " + '"""\\' * 100_000), 2, "not valid TOML", id="open strings"),
    ],
)
def test_a_bad_table_gives_file_line_and_cause(text, line, message):
    with pytest.raises(RockskipError, match=f"^t.toml:{line}: .*{message}"):
        parse_table(text, "t.toml")


def test_a_table_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "t.toml").open("wb") as file:
        file.truncate(MAX_MEGABYTES * 2**20 + 1)
    with pytest.raises(RockskipError, match="larger than the limit"):
        load_table(tmp_path / "t.toml")


tricky_text = st.text("a\"'\\#[]{}=,. \n", max_size=8)
toml_strings = (
    tricky_text.map(json.dumps)
    | tricky_text.filter(lambda text: "'''" not in text).map(lambda text: f"'''{text}'''")
    | tricky_text.filter(lambda text: '"""' not in text).map(
        lambda text: f'"""{text.replace(chr(92), "")}"""'
    )
)


@given(st.lists(toml_strings.filter(lambda text: '"""' not in text[3:-3]), max_size=5), tricky_text)
def test_lines_are_found_whatever_strings_and_comments_hold(strings, comment):
    text, expected = "a = [\n", []
    for string in strings:
        expected.append(text.count("\n") + 1)
        text += f"{string}, # {comment!r}\n"
    _, lines = load_toml(text + "]\nb = 1", "t.toml")
    assert [lines["a", index] for index in range(len(strings))] == expected
    assert lines["b",] == text.count("\n") + 2


@given(st.data())
def test_a_damaged_table_loads_or_gives_a_clear_error(data):
    text = FORMAT_1.read_text()
    start = data.draw(st.integers(0, len(text)))
    damaged = text[:start] + data.draw(tricky_text) + text[start + data.draw(st.integers(0, 20)) :]
    try:
        assert parse_table(damaged).file == "rockskip.toml"
    except RockskipError as error:
        assert 1 <= error.line <= damaged.count("\n") + 1


@pytest.mark.parametrize(
    ("node_id", "skipped_on"),
    [
        ("test/test_torch.py::TestTorch::test_print", {"gfx942", "gfx950", "gfx1151"}),
        ("test/test_cuda.py::TestFX::test_fx_memory_profiler_augmentation", {"gfx942", "gfx950", "gfx1151"}),
        ("test/test_cuda.py::TestCudaAutocast::test_autocast_torch_bf16", {"gfx950"}),
        ("test/test_torch.py::TestCUDA::test_memory_format_operators_cuda", {"gfx1151"}),
        ("test/test_torch.py::TestCUDA::test_grad_scale_will_not_overflow_cuda", {"gfx1151"}),
        ("test/test_nn.py::TestNN::test_Conv2d_groups_cuda_float32", {"gfx1151"}),
        ("test/test_nn.py::TestNNDeviceTypeCUDA::test_conv_empty_input_cuda_float32", {"gfx1151"}),
        ("test/test_dataloader.py::TestConvAfterFork::test_conv_after_fork", set()),
        ("test/test_cuda_expandable_segments.py::TestCuda::test_streams", {"gfx1151"}),
        ("test/test_cuda_multigpu.py::TestCudaMultiGPU::test_streams_priority", set()),
        ("test/test_fx.py::TestFX::test_print_graph", set()),
    ],
)
def test_the_bundled_table_skips_on_rocm_only(node_id, skipped_on):
    systems = {"gfx942": "linux", "gfx950": "linux", "gfx1151": "windows", "sm_90": "windows", "": "windows"}
    rules = bundled_table().rules
    assert {
        gpu for gpu, os in systems.items() if action_on(rules, f"os={os},gpu={gpu}", node_id)
    } == skipped_on
