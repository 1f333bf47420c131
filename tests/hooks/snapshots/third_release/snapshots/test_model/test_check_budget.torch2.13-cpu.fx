# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, modules 2, fixtures 1, function 1, disabled 1, next calls 1
detail: budget
graphs: 2
breaks: 1
recompiles: 0
frames left to eager: 0
modules compiled: 0 of 0
models: 0
facts:
    function: test_model.py::breaking = compiled, breaks 1
notes, not compared:
    break: test_model.py: breaking: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

# end
