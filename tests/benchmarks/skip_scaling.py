"""How the time and memory that skipping adds grow with ten times the tests or the patterns.

The added work is too small to read off the difference of two pytest runs, so it is measured by
itself: reading the table, indexing it, and matching every test.
"""

import argparse
import gc
import time
import tracemalloc

import suite

from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.table import parse_table


def added_work(text, ids):
    index = RuleIndex(parse_table(text).rules)
    return [matches for node_id in ids if (matches := index.matches(node_id))]


def seconds_of(text, ids):
    gc.collect()
    start = time.process_time()
    added_work(text, ids)
    return time.process_time() - start


def megabytes_of(text, ids):
    gc.collect()  # Empties the free lists, whose objects would be reused uncounted.
    tracemalloc.start()
    added_work(text, ids)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=14_000)
    parser.add_argument("--patterns", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    cases = {}
    for name, tests, patterns in (("base", 1, 1), ("tests", 10, 1), ("patterns", 1, 10), ("both", 10, 10)):
        ids = suite.node_ids(options.tests * tests)
        cases[name] = suite.table_text(suite.patterns(ids, options.patterns * patterns)), ids
    rounds = [{name: seconds_of(*case) for name, case in cases.items()} for _ in range(options.rounds)]
    seconds = {name: min(one[name] for one in rounds) for name in cases}
    megabytes = {name: megabytes_of(*case) for name, case in cases.items()}
    print(f"{options.tests:,} tests under {options.patterns:,} patterns, best of {options.rounds} rounds")
    print(f"{'added':20}{seconds['base'] * 1000:.0f} ms of CPU, {megabytes['base']:.1f} MB")
    for name in ("tests", "patterns", "both"):
        time_ratio, memory_ratio = seconds[name] / seconds["base"], megabytes[name] / megabytes["base"]
        print(f"{'ten times ' + name:20}time {time_ratio:.1f}x   memory {memory_ratio:.1f}x")


if __name__ == "__main__":
    main()
