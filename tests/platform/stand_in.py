"""A package named torch that answers as a GPU build does, and notes which processes import it."""

BUILDS = {
    "cpu": {"__version__": "2.13.0+cpu"},
    "cuda": {"__version__": "2.13.0+cu128", "cuda": "12.8"},
    "xpu": {"__version__": "2.13.0+xpu", "xpu": "20250101"},
    "rocm": {"__version__": "2.13.0a0+rocm7.14.0a20260602", "hip": "7.2.26015", "rocm": "7.14.0"},
    "labelled rocm": {"__version__": "2.9.1+rocm7.10.0a20251120", "hip": "7.1.25456-0f2d"},
    "dev rocm": {"__version__": "2.9.1+devrocm7.11.0.dev0-efed3c", "hip": "7.2.53150"},
    "git rocm": {"__version__": "2.9.1+git1a2b3c4d.rocm7.11.0", "hip": "7.2.53150"},
    "source rocm": {"__version__": "2.9.0a0+git1234abc", "hip": "6.4.43482-0f2d60242"},
}

_PACKAGE = """
import os
from types import SimpleNamespace
from . import version

with open({log!r}, "a") as log:
    print(os.getpid(), file=log)
print("a driver's chatter")
{on_import}

_IDS = {{"Arc B580": 0xE20B, "Max 1550": 0x0BD5, "Arc B390": 0xB08F}}

def _properties(index):
    name = {gpus!r}[int(os.environ.get("HIP_VISIBLE_DEVICES", 0))]
    return SimpleNamespace(
        gcnArchName=name, major=9, minor=0, name=name, device_id=_IDS.get(name), total_memory=85 * 10**9
    )

def _available():
    return bool({gpus!r})

cuda = xpu = SimpleNamespace(
    is_available=_available, get_device_properties=_properties, device_count=lambda: len({gpus!r})
)
backends = SimpleNamespace(mps=SimpleNamespace(is_available=_available, get_name=lambda: {gpus!r}[0]))
"""


class StandIn:
    def __init__(self, site, kind, gpus=(), on_import=""):
        self.site = site
        self._log = site / "imports.txt"
        (site / "torch").mkdir(parents=True)
        self._log.touch()
        versions = {"cuda": None, "hip": None, **BUILDS[kind]}
        (site / "torch/version.py").write_text(
            "".join(f"{key} = {text!r}\n" for key, text in versions.items())
        )
        package = _PACKAGE.format(log=str(self._log), gpus=list(gpus), on_import=on_import)
        (site / "torch/__init__.py").write_text(package)

    @property
    def importers(self):
        """The id of each process that has imported it."""
        return [int(line) for line in self._log.read_text().split()]
