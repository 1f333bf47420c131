# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: structure
graphs: 2
breaks: 1
recompiles: 0
frames left to eager: 1
notes, not compared:
    break: tests/graphs/test_fixture.py: looping: Data-dependent branching: Detected data-dependent branching (e.g. `if my_tensor.sum() > 0:`). Dynamo does not support tracing dynamic control flow.
    fallback: tests/graphs/test_fixture.py: looping: Data-dependent branching: Detected data-dependent branching (e.g. `if my_tensor.sum() > 0:`). Dynamo does not support tracing dynamic control flow.

# end
