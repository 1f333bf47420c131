"""What the plugin adds to a run of one test when it is installed and unused, against pytest with syrupy.

The plugin is installed from a wheel and found through its entry point, as a user has it. That matters,
because pytest reads the list of all files of each plugin's distribution. Building the wheel needs an index.
"""

import argparse
import subprocess
import sys
import tempfile
import venv
from importlib import metadata
from pathlib import Path

from measure import instructions_of, run_pytest
from packaging.requirements import Requirement

PROJECT = Path(__file__).parents[2]


def link_installed(name, site):
    """Put a distribution of this environment into another one, with all that it requires."""
    distribution = metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(distribution.locate_file(top))
    for requirement in map(Requirement, distribution.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            link_installed(requirement.name, site)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, environment = Path(name, "project"), Path(name, "venv")
        folder.mkdir()
        (folder / "test_one.py").write_text("def test_one():\n    pass\n")
        venv.create(environment, symlinks=True)
        python, site = environment / "bin/python", next(environment.glob("lib/*/site-packages"))

        def count():
            run_pytest(folder, [], python=python)  # Fills the bytecode caches.
            return instructions_of(folder, [], python=python)

        link_installed("syrupy", site)
        syrupy = count()
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", PROJECT]
        subprocess.run(pip, check=True)
        ours = count()
        record = next(site.glob("pytest_rockskip-*/RECORD"))
        files = len(record.read_text().splitlines())
        record.write_text("pytest_rockskip/__init__.py,,\n")
        without_list = count()
    print(f"{'pytest with syrupy':46}{syrupy:,} instructions")
    print(f"{'with rockskip installed and unused':46}{ours / syrupy:.4f}x (must reach 1.03x, aim 1.01x)")
    print(f"{f'  of which the list of its {files} files':46}{(ours - without_list) / syrupy:.4f}")
    print(f"{'  loading it, its options and its hooks':46}{without_list / syrupy - 1:.4f}")


if __name__ == "__main__":
    main()
