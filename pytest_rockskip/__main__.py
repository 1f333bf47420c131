"""`python -m pytest_rockskip` is the `rockskip` command."""

import sys

from pytest_rockskip.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
