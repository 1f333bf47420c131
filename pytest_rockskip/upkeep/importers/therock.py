"""TheRock's lists: `skip_tests = {section: {module: [names]}}`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_rockskip.platform.gpus import FAMILIES, family_members, target_of
from pytest_rockskip.upkeep.importers.entry import Entry, SkipList, all_of
from pytest_rockskip.upkeep.importers.keyword_entries import keyword_entries
from pytest_rockskip.upkeep.importers.node_ids import mended_path
from pytest_rockskip.upkeep.importers.python_source import Item, PythonSource, assigns
from pytest_rockskip.wording import did_you_mean

_VARIABLE = "skip_tests"
_FOLDERS = ("distributed", "distributions", "dynamo", "export", "functorch", "inductor", "profiler")
_SYSTEMS = ("linux", "windows")
_RELEASE_FILE = re.compile(r"pytorch[_-](\d+)[._](\d+)")
_PREFIX = re.compile(r"gfx(?:[6-9][0-9]?|1[0-9]{1,2})")


def recognises(text: str) -> bool:
    return assigns(text, _VARIABLE)


def read(source: SkipList) -> Iterator[Entry]:
    python = PythonSource(source)
    release = _RELEASE_FILE.search(source.path.name.lower())
    for section in python.top_items(_VARIABLE):
        platform = _platform_of(source, python, section)
        if platform is None:
            continue
        when = all_of({**platform, "torch": ".".join(release.groups())} if release else platform)
        # TheRock compares sections letter for letter, so one that needed mending hid nothing.
        was_applied = section.key == _spelled_right(section.key)
        for module in python.items(section):
            path = _path_of(source, module)
            for name in python.names(module):
                yield from keyword_entries(source, name, path, when, _every_test if was_applied else None)


def _every_test(node_id: str) -> bool:
    """TheRock passes one `-k` to all modules."""
    return True


def _spelled_right(section: str) -> str:
    return re.sub(r"(gfx[0-9]+)x", r"\1X", section.strip().lower())


def _platform_of(source: SkipList, python: PythonSource, section: Item) -> dict[str, str] | None:
    """Sections are `common`, a system, a GPU, or both as in `linux-gfx1201`."""
    name = _spelled_right(section.key)
    system, _, rest = name.partition("-")
    platform = {"os": system} if system in _SYSTEMS else {}
    gpu = rest if platform else name
    if name == "common" or name in _SYSTEMS:
        platform = {"backend": "rocm", **platform}
    elif family_members(gpu) or (gpu.startswith("gfx") and target_of(gpu) == gpu):
        platform["gpu"] = gpu
    elif _PREFIX.fullmatch(gpu):
        platform["gpu"] = f"{gpu}*"
    else:
        advice = did_you_mean(name, ["common", *_SYSTEMS, *FAMILIES])
        problem = f"the section {section.key!r} can never match{advice}"
        python.leave_out(section.value, problem, section.line, "section")
        return None
    if name != section.key:
        source.warn(
            section.line, "section", f"the section {section.key!r} can never match; read it as {name!r}"
        )
    return platform


def _path_of(source: SkipList, module: Item) -> str:
    key = module.key.strip(" ")
    if key != module.key:
        source.warn(module.line, "spaces", f"{module.key!r} has leading or trailing spaces; removed them")
    if key in _FOLDERS:
        return f"{key}/"
    # A module in a folder: `nn/convolution`, `inductor/test_aot` or `nn.test_pooling`.
    if module_name := re.fullmatch(r"((?:\w+/)*)(\w+)|((?:\w+\.)+)(test_\w+)", key):
        folders, name = (module_name[1] or module_name[3] or ""), (module_name[2] or module_name[4])
        return f"{folders.replace('.', '/')}test_{name.removeprefix('test_')}.py"
    return mended_path(source, module.line, key)
