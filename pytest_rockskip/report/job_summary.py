"""The review as Markdown, for a GitHub job summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from html import escape
from urllib.parse import quote

from pytest_rockskip.graphs.diff.describe import cut_diff
from pytest_rockskip.messages import backticks_around, counted, markdown_code
from pytest_rockskip.report.changes import ChangeGroup, Command, count_changes
from pytest_rockskip.report.review import Card, Listing, Review, showable

# GitHub drops a step's whole summary above 1 MiB. The rest is left for what else the step writes.
MAX_BYTES = 900_000
_LISTINGS_SHARE = 0.4
_NOTE_BYTES = 100
_WIDTH = 400
_LISTED = 10
_TEXT_LINES = 40
_COMMAND_LENGTH = 8_000
_DIFF_LINES = 80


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
        graphs = [] if review.audit else ["### Graphs", review.without_changes]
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


def _heading(group: ChangeGroup) -> str:
    lines = [f"#### {markdown_code(group.summary.headline)}", ""]
    for member in group.members[:_LISTED]:
        platform = f" on {markdown_code(member.platform)}" if member.platform else ""
        remark = f" &middot; {markdown_code(member.remark)}" if member.remark else ""
        lines.append(f"- {member.status}: {markdown_code(member.name)}{platform}{remark}")
    if rest := group.members[_LISTED:]:
        platforms = [one for one in group.platforms if any(member.platform == one for member in rest)]
        where = f", on {', '.join(map(markdown_code, platforms))}" if platforms else ""
        lines.append(f"- and {len(rest):,} more with the same change{where}")
    return "\n".join(lines)


def _details(group: ChangeGroup) -> str:
    points = group.summary.lines()
    unseen = max(len(points) - _TEXT_LINES, 0)
    blocks = [_fenced("text", points[:_TEXT_LINES], unseen)] if points else []
    parts = {"Diff": group.comparison.shown}
    parts |= {group.title_of(own): group.members[own.member].diffs_in(own.stage) for own in group.own_stages}
    for title, diffs in parts.items():
        diff, left_out = cut_diff(diffs, _DIFF_LINES)
        unseen += left_out
        if diff:
            fenced = _fenced("diff", diff, left_out)
            blocks += [f"<details><summary>{escape(_line(title))}</summary>", fenced, "</details>"]
    warning = f", with {counted(unseen, 'line')} that this summary leaves out" if unseen else ""
    return "\n\n".join([*blocks, *(_command(command, warning) for command in group.commands)])


def _command(command: Command, warning: str = "") -> str:
    # Never cut short: a part of a command may do something else.
    if len(command.text) > _COMMAND_LENGTH:
        return f"{command.purpose}: the command is too long for this summary, and is on the review page."
    text = showable(command.text)
    fence = backticks_around(text, 3)
    return f"{command.purpose}{warning}:\n\n{fence}sh\n{text}\n{fence}"


def _listing(listing: Listing) -> Iterator[str]:
    yield f"#### {markdown_code(listing.title)}" + (f"\n\n{listing.total}." if listing.total else "")
    yield from map(_command, listing.commands)
    texts = 0
    for card in listing.cards:
        if not card.idle:
            yield _card(card)
            if card.is_open and card.body and (texts := texts + 1) <= _LISTED:
                lines = card.body.split("\n")
                yield _fenced("text", lines[:_TEXT_LINES], len(lines) - _TEXT_LINES)


def _card(card: Card) -> str:
    labels = ", ".join(label if tone == "plain" else f"**{label}**" for label, tone in card.labels)
    parts = [markdown_code(text) for text in (card.title, card.remark, card.place) if text]
    if card.link:
        parts.append(f"[issue]({quote(card.link, safe=':/?#@!$&*+,;=%')})")
    elif card.issue:
        parts.append(markdown_code(card.issue))
    return f"- {labels}{': ' * bool(labels)}{' &middot; '.join(parts)}"


def _line(text: str) -> str:
    text = showable(text).replace("\n", " ")
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]} ..."


def _fenced(language: str, lines: list[str], left_out: int) -> str:
    more = [f"... and {counted(left_out, 'more line')}"] if left_out > 0 else []
    body = "\n".join([*map(_line, lines), *more])
    fence = backticks_around(body, 3)
    return f"{fence}{language}\n{body}\n{fence}"
