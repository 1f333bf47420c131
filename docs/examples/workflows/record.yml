# After a red matrix, records the new rules and offers them as a patch. Review it: a rule hides a failure.
name: tests
on: [push, pull_request]
defaults: { run: { shell: bash } } # A Windows runner would take PowerShell.
jobs:
  test:
    strategy:
      fail-fast: false
      matrix: { gpu: [gfx90a, gfx942, gfx950] }
    runs-on: [self-hosted, "${{ matrix.gpu }}"]
    steps:
      - uses: actions/checkout@v7
      - run: pip install -r requirements-test.txt
      - run: pytest --rockskip-log=results
      - uses: actions/upload-artifact@v7
        if: always()
        with: { name: "results-${{ matrix.gpu }}", path: results }
  record:
    needs: test
    if: failure()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with: { pattern: results-*, path: results }
      - run: pip install -r requirements-test.txt
      - run: rockskip record results --write || test $? = 1
      - run: git add rockskip.toml && git diff --cached > rockskip.patch
      - uses: actions/upload-artifact@v7
        with: { name: rockskip-patch, path: rockskip.patch }
