"""Adding and mending a part, with made-up rows in the real table."""

from dataclasses import replace

import pytest

from pytest_rockskip.graphs import formats, parts
from pytest_rockskip.graphs.formats import common_ground, concealing, rendering, text
from pytest_rockskip.graphs.parts import Part
from pytest_rockskip.graphs.snapshot import BUDGETS, Fact
from tests.graphs.store import stand_in


@pytest.fixture
def release(monkeypatch):
    """Switches to a release whose table has these further rows."""
    rows = parts.PARTS

    def release(*more):
        for module in (parts, common_ground, concealing, rendering, text):
            monkeypatch.setattr(module, "PARTS", (*rows, *more))

    return release


def rendered(detail, kind=None, breaks=1, **values):
    facts = tuple(Fact(kind, subject, value) for subject, value in values.items())
    return formats.render(
        replace(stand_in.program("relu", breaks=breaks), facts=facts), ("forward",), detail
    )[0]


def read(file):
    return formats.parse(file, "a.fx")


def test_a_new_kind_of_fact_is_compared_only_with_files_that_hold_it(release):
    before = formats.write(rendered("full"))
    release(Part("colour", ("full",), "colours"))
    red, blue = (rendered("full", "colour", sky=colour) for colour in ("red", "blue"))
    after = formats.write(red)

    assert read(before).older_parts == {"colour": 0}
    assert formats.same(read(before), red) and formats.same(read(before), blue)
    assert formats.same(read(after), red) and not formats.same(read(after), blue)
    assert not formats.same(read(after), rendered("full"))
    release()
    with pytest.raises(formats.NewerFormatError, match="version 1 of the part 'colour'"):
        read(after)


def test_a_mended_kind_goes_on_catching_what_it_caught(release):
    release(Part("colour", ("full",), "colours"))
    before = formats.write(rendered("full", "colour", sky="blue"))

    def restate(new, old, version):
        return [replace(fact, value=fact.value.split()[-1]) for fact in new] if version == 1 else new

    release(Part("colour", ("full",), "shades", version=2, restate=restate))
    dark, light, red = (rendered("full", "colour", sky=shade) for shade in ("dark blue", "light blue", "red"))

    assert [formats.same(read(before), new) for new in (dark, light, red)] == [True, True, False]
    assert formats.same(dark, read(before))
    assert not formats.same(read(formats.write(dark)), light)


def test_a_new_measure_binds_only_budgets_that_hold_it_and_an_upgrade_keeps_their_allowances(release):
    before = formats.write(rendered("budget", breaks=3))

    def exceeds(old, new):
        return [f"{a.value} -> {b.value}" for a, b in zip(old, new, strict=False) if b.value > a.value]

    release(Part("watts", BUDGETS, "power", exceeds=exceeds))
    low, high = (rendered("budget", "watts", call=watts) for watts in "19")
    upgraded = parts.upgraded_budget(read(before), low)

    assert not parts.is_worse(read(before), high)
    assert (upgraded.breaks, upgraded.facts, upgraded.older_parts) == (3, low.facts, {})
    assert parts.overruns(upgraded, high) == [("watts", "1 -> 9")]
    assert parts.is_better(high, low)


def test_a_kind_without_a_row_is_never_dropped_silently():
    with pytest.raises(ValueError, match="'colour' have no row"):
        rendered("full", "colour", sky="blue")


def test_each_mended_kind_of_fact_can_be_restated():
    assert [part.name for part in parts.PARTS if part.version > 1 and not (part.field or part.restate)] == []
