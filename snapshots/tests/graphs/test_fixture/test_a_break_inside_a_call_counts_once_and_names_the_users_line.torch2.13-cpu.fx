# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: structure
graphs: 4
breaks: 1
recompiles: 0
frames left to eager: 0
notes, not compared:
    break: tests/graphs/test_fixture.py: noisy: Failed to trace builtin operator: Dynamo does not know how to trace builtin operator `print` with argument types ['str'] (has_kwargs False)

# end
