# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: structure
graphs: 2
breaks: 1
recompiles: 0
frames left to eager: 0
facts:
    compiled: models or blocks = 2
notes, not compared:
    break: tests/graphs/test_fixture.py: <lambda>: Unsupported Tensor.backward() call: Dynamo currently does not support tracing `Tensor.backward()` when trace_autograd_ops is off.

# end
