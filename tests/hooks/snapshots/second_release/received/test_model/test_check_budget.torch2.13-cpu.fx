# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: budget
graphs: 3
breaks: 2
recompiles: 0
frames left to eager: 0
modules compiled: 0 of 0
models: 0
notes, not compared:
    break: test_model.py: breaking: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None
    break: test_model.py: breaking: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

# end
