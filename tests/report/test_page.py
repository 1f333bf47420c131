"""The page in headless Chromium."""

import re
from dataclasses import replace

import pytest

from pytest_rockskip.graphs.snapshot import Event, Origin
from pytest_rockskip.report import page as page_module
from pytest_rockskip.report import write_report
from pytest_rockskip.report.changes import Command, SnapshotChange
from pytest_rockskip.report.diff_review import errors_listing
from pytest_rockskip.report.review import Banner, Card, Listing, Review
from tests.graphs.diff.samples import chain, mlp, snapshot
from tests.report.samples import MARKUP, entry, review, rule


@pytest.fixture
def show(tmp_path, visit):
    def show(contents, **options):
        write_report(tmp_path / "review.html", contents)
        return visit(tmp_path / "review.html", **options)

    return show


def usual():
    old = snapshot({"forward": mlp(), "backward": chain("sin")})
    new = snapshot({"forward": mlp("gelu", first=1), "backward": chain("cos")})
    return review(
        *(SnapshotChange(f"test_block[{n}]", "failed", old, new) for n in range(6)),
        entry("test_scale", new=mlp(scale="0.125")),
        items=[rule("No kernel", "https://example.org/1"), rule("Hangs", tests="test_rnn.py::test_lstm")],
    )


def texts(page, selector):
    return page.locator(f"{selector} >> visible=true").all_text_contents()


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def test_a_change_is_listed_once_drawn_and_shown_side_by_side(show):
    page = show(usual())
    assert texts(page, "#changes .headline") == [
        "+1 aten.gelu.default, -1 aten.silu.default; first in layers.1.act",
        "mul: 0.5 \N{RIGHTWARDS ARROW} 0.125 in 2 ops; first in layers.0",
    ]
    assert texts(page, ".node.added .op") == ["+ aten.gelu.default"]
    assert texts(page, ".node.removed .op") == ["\N{MINUS SIGN} aten.silu.default"]
    boxes = {
        name: page.locator(".node", has_text=f"aten.{name}.").bounding_box()
        for name in ("mm", "silu", "gelu", "mul")
    }
    assert boxes["mm"]["y"] < boxes["gelu"]["y"] < boxes["mul"]["y"]
    assert abs(boxes["gelu"]["x"] - boxes["silu"]["x"]) > boxes["gelu"]["width"]
    assert texts(page, ".diff del") == ["silu_0", "silu", "silu_0"]
    assert texts(page, ".diff ins") == ["gelu_0", "gelu", "gelu_0"]

    page.click(".node.added")
    assert "gelu_0" in page.text_content("tr:focus")
    page.click("text=5 more snapshots with the same change")
    page.wait_for_selector("text=test_block[5]")


def test_unchanged_runs_unfold_to_the_whole_text(show):
    page = show(usual())
    assert texts(page, ".fold button") == ["16 unchanged lines", "7 unchanged lines"]
    for _ in range(2):
        page.locator(".fold button").first.press("Enter")
    assert "\n".join(texts(page, "td.code:nth-child(2)")) == mlp()
    assert "\n".join(texts(page, "td.code:nth-child(4)")) == mlp("gelu", first=1)
    assert texts(page, "td.number:nth-child(3)") == [str(n) for n in range(1, 30)]


def test_the_keyboard_reaches_everything(show):
    page = show(usual())
    press(page, "]")
    assert texts(page, "#stage h3") == ["graph 1: backward"]
    press(page, "j")
    assert texts(page, ".entries code") == ["test_scale"]
    assert page.evaluate("location.hash") == "#change-2"
    press(page, "ArrowUp Tab Enter Tab Tab Enter")
    assert texts(page, "#stage h3") == ["graph 1: backward"]
    press(page, "v j j Enter")
    assert texts(page, "details[open] dd") == ["test_rnn.py::test_lstm"]


def test_a_link_opens_its_change(show):
    assert texts(show(usual(), fragment="#change-2"), ".entries code") == ["test_scale"]


def test_search_finds_tests_changed_lines_and_rules(show):
    page = show(usual())
    for words, changes, rules in [
        ("0.125", "1 of 2", "0 of 2"),
        ("BLOCK[5] gelu", "1 of 2", "0 of 2"),
        ("test_lstm", "0 of 2", "1 of 2"),
    ]:
        press(page, "/")
        page.keyboard.insert_text(words)
        assert texts(page, "header .count") == [changes, rules]
        assert len(texts(page, "#changes a")) == int(changes[0])
        if "BLOCK" in words:
            assert texts(page, ".entries code")[0] == "test_block[5]"
        press(page, "Enter" if changes[0] == "1" else "Escape")
    assert texts(page, "header .count") == ["2", "2"]
    press(page, "v")
    assert texts(page, "#detail h2")


# Each text's colour and the colour behind it.
COLOURS = """() => [...document.querySelectorAll("header *, main *, footer *")]
  .filter((node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim()))
  .filter((node) => node.tagName !== "title")
  .map((node) => {
    if (node.tagName === "text")
      return [node, node.parentNode.querySelector("rect")].map((shape) => getComputedStyle(shape).fill);
    let back = node;
    while (getComputedStyle(back).backgroundColor === "rgba(0, 0, 0, 0)") back = back.parentNode;
    return [getComputedStyle(node).color, getComputedStyle(back).backgroundColor];
  })"""


def luminance(colour):
    channels = [int(number) / 255 for number in re.findall(r"\d+", colour)[:3]]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks_for(show, scheme):
    page = show(usual(), scheme=scheme)
    for pair in page.evaluate(COLOURS):
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair

    def is_dark():
        return luminance(page.evaluate("getComputedStyle(document.body).backgroundColor")) < 0.5

    assert is_dark() == (scheme == "dark")
    press(page, "t")
    assert is_dark() != (scheme == "dark")


def test_users_text_stays_text_and_only_web_addresses_are_links(show):
    new = snapshot(mlp(scale=repr(MARKUP)), chain("sin"))
    changed = SnapshotChange(
        f"{MARKUP}\x1b\ud800", "failed", snapshot(mlp()), new, MARKUP, (Event(MARKUP, "m.py", 1),)
    )
    issues = ["javascript:alert(1)", "data:text/html,x", "//example.org", 'https://example.org/"><b>']
    contents = review(changed, items=[rule(MARKUP, issue, MARKUP) for issue in issues])
    page = show(
        replace(
            contents, source=MARKUP, banner=Banner("Failed", "bad", (MARKUP,)), run=[errors_listing([MARKUP])]
        ),
        fragment="#graphs",
    )
    assert page.locator("img, b").count() == 0
    assert page.title() == "rockskip review"
    assert texts(page, ".entries code") == [rf"{MARKUP}\x1b\ud800"]
    assert texts(page, ".facts dd p") == [f"new: m.py:1: {MARKUP}"]
    assert MARKUP in texts(page, "td.code.added")[0]
    links = page.locator("a:not([href^='#'])").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert links == issues[-1:]


def test_with_500_changes_only_the_selected_one_is_built(show):
    page = show(review(*(entry(f"test_{n:03}", chain("sin"), chain(f"op{n}")) for n in range(500))))
    assert page.locator("#changes li").count() == 500
    press(page, "j End")
    assert texts(page, ".entries code") == ["test_499"]
    assert page.locator("table").count() == page.locator("figure").count() == 1


def test_a_huge_diff_is_built_as_it_is_read_and_says_what_it_left_out(show, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_ROWS", 600)
    page = show(
        review(entry("test_big", long := chain(*(f"op{n}" for n in range(780))), long.replace("f32", "f16")))
    )
    assert page.locator("tr[data-row]").count() == 400
    page.click("text=Show more (200 rows left)")
    assert page.locator("tr[data-row]").count() == 600
    assert "182 more changed lines" in page.text_content("#stage .note")


def test_unchanged_lines_are_dropped_first_and_line_numbers_stay_right(show, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_ROWS", 100)
    page = show(review(entry("test_big", mlp(layers=60), mlp("gelu", layers=60, first=59))))
    number = int(texts(page, "td.number.added")[0])
    assert mlp("gelu", layers=60, first=59).split("\n")[number - 1] == texts(page, "td.code.added")[0]
    assert "left out" in texts(page, ".fold")[0]


def test_new_snapshots_summaries_and_changed_options_are_shown(show):
    page = show(
        review(
            SnapshotChange("a", "failed", snapshot(mlp()), snapshot(mlp(), detail="structure")),
            SnapshotChange(
                "b", "warned", snapshot(mlp(), detail="summary"), snapshot(mlp("gelu"), detail="summary")
            ),
            SnapshotChange("c", "updated", None, snapshot(*[chain("sin")] * 7)),
        )
    )
    assert texts(page, "#detail h2") == ["detail full \N{RIGHTWARDS ARROW} structure"]
    press(page, "] j")
    assert texts(page, "#stage h3") == ["head of the snapshot"]
    press(page, "j")
    page.click("text=Show more (2 graphs left)")
    assert texts(page, "#stage h3")[-1] == "graph 7 (added): forward"


@pytest.mark.parametrize(("items", "shown"), [([], "No graph snapshot changed."), ([rule("Hangs")], "Hangs")])
def test_without_changes_it_opens_on_what_there_is(show, items, shown):
    page = show(review(items=items))
    assert shown in texts(page, ".view")[0]
    press(page, "j ] / x Escape v")


@pytest.fixture
def window(tab):
    yield lambda width, height: tab.set_viewport_size({"width": width, "height": height})
    tab.set_viewport_size({"width": 1280, "height": 720})


def crowded():
    """Long names, many tests, a large drawing and a command: all that could push the diff down."""
    old, new = (
        mlp(layers=30, dtype=dtype).replace("layers", "model.decoder.blocks") for dtype in ("f32", "f16")
    )
    entries = [
        entry(f"tests/models/{'test_long/' * 12}test_a[{n}]", old, new, file="a/" * 70) for n in range(9)
    ]
    contents = review(*entries, entry("test_scale", new=mlp(scale="0.125")))
    command = Command("To accept it", ("pytest", *["a.py"] * 200, "--snapshot-update"))
    return replace(contents, groups=[replace(group, commands=(command,)) for group in contents.groups])


def test_the_first_changed_line_is_on_the_first_screen_and_a_large_drawing_stays_readable(show, window):
    window(1280, 800)
    page = show(crowded())
    line = page.locator("td.code.added").first.bounding_box()
    assert line["y"] + line["height"] <= page.locator("footer").bounding_box()["y"]
    assert not texts(page, ".node")
    page.click(".drawn summary")
    assert page.locator(".node .op").first.bounding_box()["height"] >= 9


def test_a_change_in_every_layer_is_shown_once_and_an_odd_layer_stands_out(show):
    new = mlp("gelu", layers=12).replace("layers.7.act/gelu_0, 0.5", "layers.7.act/gelu_0, 1.5")
    page = show(review(entry("test_deep", mlp(layers=12), new)))
    names = [text.split(":")[0].strip() for text in texts(page, "td.code.added")]
    assert names == ["layers.0.act/gelu_0", "layers.0/mul_0", "layers.7.act/gelu_0", "layers.7/mul_0"]
    assert page.locator(".node.added").count() <= 2
    page.click("text=8 more changed lines like those above, in layers 8 to 11")
    assert len(texts(page, "td.code.added")) == 4 + 8


def test_a_shared_change_names_each_platform_and_shows_what_one_has_of_its_own(show):
    def on(gpu, later):
        old, new = (
            snapshot(
                {"dynamo": chain(op), "forward": chain(op, *more)},
                origin=Origin("linux", "2.13.0", "rocm", gpu),
            )
            for op, more in (("sin", ()), ("cos", later))
        )
        return SnapshotChange("test_a", "failed", old, new)

    page = show(review(on("gfx90a", ()), on("gfx942", ()), on("gfx950", ("clone",)), on("gfx1100", ())))
    for place in (".platforms", "#changes a"):
        assert re.findall(r"gfx[\da]+", texts(page, place)[0]) == ["gfx1100", "gfx90a", "gfx942", "gfx950"]
    page.click(".stages button:has-text('forward of test_a on gpu=gfx950')")
    assert "aten.clone" in texts(page, "td.code.added")[1]


def test_a_narrow_window_has_one_column(show, window):
    window(400, 800)
    page = show(crowded())
    cells = page.locator("tr[data-row='1'] td.code >> visible=true")
    before, after = (cell.bounding_box() for cell in cells.all())
    assert before["x"] == after["x"] and before["y"] < after["y"]
    assert texts(page, "tr[data-row='0'] td.code") == ["def forward():"]
    assert page.evaluate("document.documentElement.scrollWidth") == 400


@pytest.mark.parametrize("keys", ["PageDown", "j k PageDown", "/ PageDown"])
def test_page_down_scrolls_wherever_the_focus_is(show, keys):
    page = show(crowded())
    press(page, keys)
    assert page.locator("#detail h2").bounding_box()["y"] < 0


def test_the_address_follows_a_search_and_opens_it_again(show):
    page = show(usual())
    for words, address in (
        ("0.125 &", "#graphs?q=0.125%20%26"),
        ("lstm", "#skips?q=lstm"),
        ("0.125", "#change-2?q=0.125"),
    ):
        page.fill("#search", words)
        assert page.evaluate("location.hash") == address
    page.reload()
    assert page.input_value("#search") == "0.125"
    assert texts(page, "#changes small") == texts(page, ".entries code") == ["test_scale"]
    page.click("header a[href='#skips']")
    page.go_back()
    assert texts(page, ".entries code") == ["test_scale"]


def test_a_command_is_copied_whole(show):
    page = show(crowded())
    page.click("#detail .command button")
    page.wait_for_selector("text=Copied")
    page.focus("#search")
    press(page, "ControlOrMeta+v")
    assert page.input_value("#search") == crowded().groups[0].commands[0].text


def test_an_audits_own_page_has_no_view_of_graphs(show):
    audit = [Listing("os=linux", "1 fixed", (Card((("fixed", "good"),), "test_a.py::test_a"),))]
    page = show(Review("rockskip audit", Banner("1 pattern is fixed", "good"), audit=audit))
    press(page, "v j / a Escape")
    assert texts(page, "header nav a") == ["Audit 1"]
    assert "test_a.py::test_a" in texts(page, ".view")[0]


def test_an_urgent_failure_is_open_and_ahead_of_the_changes(show):
    item = Card((("parity", "bad"),), "test_wrong", text="compiled 2, eager 1", is_open=True, urgent=True)
    banner = Banner("This run failed", "bad", ("1 parity failure",))
    page = show(replace(usual(), banner=banner, run=[Listing("Compiled and eager disagree", "", (item,))]))
    assert texts(page, "[role=alert] > *") == ["This run failed", "1 parity failure"]
    assert texts(page, ".view pre") == ["compiled 2, eager 1"]
    press(page, "/")
    page.keyboard.insert_text("eager 1")
    assert texts(page, "header .count") == ["0 of 2", "1 of 1", "0 of 2"]
    page.fill("#search", "test_lstm")
    assert texts(page, ".view dd") == ["test_rnn.py::test_lstm"]
