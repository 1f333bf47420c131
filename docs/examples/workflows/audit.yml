# Audits every machine each week, and opens one pull request for all of them.
name: audit
on:
  schedule: [{ cron: "0 3 * * 1" }]
  workflow_dispatch:
defaults: { run: { shell: bash } } # A Windows runner would take PowerShell.
jobs:
  audit:
    strategy:
      fail-fast: false
      matrix: { gpu: [gfx90a, gfx942, gfx950] }
    runs-on: [self-hosted, "${{ matrix.gpu }}"]
    steps:
      - uses: actions/checkout@v7
      - run: pip install -r requirements-test.txt pytest-xdist
      # Status 1 means that there is something to change.
      - run: rockskip audit -- --rockskip-log=results || test $? = 1
      - uses: actions/upload-artifact@v7
        with: { name: "audit-${{ matrix.gpu }}", path: results }
  change:
    needs: audit
    if: ${{ !cancelled() }} # A machine that is down only keeps its own rules.
    runs-on: ubuntu-latest
    permissions: { contents: write, pull-requests: write }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with: { pattern: audit-*, path: results }
      - run: pip install -r requirements-test.txt
      - run: rockskip audit --from=results --write || test $? = 1
      - uses: peter-evans/create-pull-request@v8
        with:
          add-paths: rockskip.toml
          branch: rockskip-audit
          title: Lift and tighten skip rules
