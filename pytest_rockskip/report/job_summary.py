"""The review as Markdown, for a GitHub job summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from urllib.parse import quote

from pytest_rockskip.graphs.diff.describe import cut_diff
from pytest_rockskip.messages import backticks_around, counted, markdown_code
from pytest_rockskip.report.review import Command, Group, Item, Listing, Review, count_changes, showable

# GitHub drops a step's whole summary above 1 MiB. The rest is left for what else the step writes.
MAX_BYTES = 900_000
_LISTINGS_SHARE = 0.4
_NOTE_BYTES = 100
_WIDTH = 400
_ENTRIES = 10
_TEXT_LINES = 20
_COMMAND_LENGTH = 8_000
_DIFF_LINES = 24


def render_job_summary(review: Review) -> str:
    banner = review.banner
    reasons = "".join(f"\n- {markdown_code(reason)}" for reason in banner.reasons)
    blocks = ["## rockskip review", f"**{banner.text}** ({markdown_code(review.source)}){reasons}"]
    views = {name: _view(name, found, len(review.listings)) for name, found in review.listings.items()}
    run = views.pop("Run", [])
    others = [block for view in views.values() for block in view]
    if review.groups:
        graphs = ["### Graphs", f"{count_changes(review.groups)}."]
        graphs += [_command(review.accept_all)] if review.accept_all else []
        graphs += _groups(review, MAX_BYTES - _size([*blocks, *run, *graphs, *others]))
    else:
        graphs = ["### Graphs", review.without_changes]
    first = [*run, *graphs] if review.opens_on_run else [*graphs, *run]
    return "\n\n".join([*blocks, *first, *others]) + "\n"


def _view(name: str, listings: Iterable[Listing], views: int) -> list[str]:
    blocks = [block for listing in listings for block in _listing(listing)]
    return [f"### {name}", *_fitting(blocks, int(MAX_BYTES * _LISTINGS_SHARE) // views)]


def _groups(review: Review, room: int) -> list[str]:
    """Every change gets its summary line before any gets its diff."""
    blocks = [_heading(group) for group in review.groups]
    spare = room - _size(blocks) - 2 * _NOTE_BYTES
    for at, group in enumerate(review.groups):
        details = _details(group)
        spare -= _size([details])
        if spare < 0:
            note = f"To fit GitHub's limit, only the first {at:,} have their diffs here."
            return _fitting([note, *blocks], room)
        blocks[at] += f"\n\n{details}"
    return blocks


def _fitting(blocks: list[str], room: int) -> list[str]:
    for at, block in enumerate(blocks):
        room -= _size([block])
        if room < _NOTE_BYTES:
            return [*blocks[:at], f"And {len(blocks) - at:,} more, left out to fit GitHub's limit."]
    return blocks


def _size(blocks: Iterable[str]) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _heading(group: Group) -> str:
    lines = [f"#### {markdown_code(group.summary.headline)}", ""]
    for entry in group.entries[:_ENTRIES]:
        platform = f" on {markdown_code(str(entry.new.origin))}" if entry.new and entry.new.origin else ""
        lines.append(f"- {entry.status}: {markdown_code(entry.name)}{platform}")
    if len(group.entries) > _ENTRIES:
        lines.append(f"- and {len(group.entries) - _ENTRIES:,} more with the same change")
    return "\n".join(lines)


def _details(group: Group) -> str:
    points = group.summary.lines()
    blocks = [_fenced("text", points[:_TEXT_LINES], len(points) - _TEXT_LINES)] if points else []
    diff, left_out = cut_diff(group.comparison, _DIFF_LINES)
    if diff:
        blocks += ["<details><summary>Diff</summary>", _fenced("diff", diff, left_out), "</details>"]
    return "\n\n".join([*blocks, *map(_command, group.commands)])


def _command(command: Command) -> str:
    # Never cut short: a part of a command may do something else.
    if len(command.text) > _COMMAND_LENGTH:
        return f"{command.purpose}: the command is too long for this summary, and is on the review page."
    text = showable(command.text)
    fence = backticks_around(text, 3)
    return f"{command.purpose}:\n\n{fence}sh\n{text}\n{fence}"


def _listing(listing: Listing) -> Iterator[str]:
    yield f"#### {markdown_code(listing.title)}" + (f"\n\n{listing.total}." if listing.total else "")
    yield from map(_command, listing.commands)
    texts = 0
    for item in listing.items:
        if not item.idle:
            yield _item(item)
            if item.is_open and item.text and (texts := texts + 1) <= _ENTRIES:
                lines = item.text.split("\n")
                yield _fenced("text", lines[:_TEXT_LINES], len(lines) - _TEXT_LINES)


def _item(item: Item) -> str:
    labels = ", ".join(label if tone == "plain" else f"**{label}**" for label, tone in item.labels)
    parts = [markdown_code(text) for text in (item.subject, item.remark, item.place) if text]
    if item.link:
        parts.append(f"[issue]({quote(item.link, safe=':/?#@!$&*+,;=%')})")
    elif item.issue:
        parts.append(markdown_code(item.issue))
    return f"- {labels}{': ' * bool(labels)}{' &middot; '.join(parts)}"


def _line(text: str) -> str:
    text = showable(text).replace("\n", " ")
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]} ..."


def _fenced(language: str, lines: list[str], left_out: int) -> str:
    more = [f"... and {counted(left_out, 'more line')}"] if left_out > 0 else []
    body = "\n".join([*map(_line, lines), *more])
    fence = backticks_around(body, 3)
    return f"{fence}{language}\n{body}\n{fence}"
