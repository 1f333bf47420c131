# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, next call 1, compiled 1, range 1, signature 1, splits 1
detail: structure
graphs: 4
breaks: 2
recompiles: 2
frames left to eager: 0
notes, not compared:
    break: programs.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None
    recompile: programs.py: run: tensor 'x' size mismatch at index 0. expected 3, actual 5
    break: programs.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None
    recompile: programs.py: run: tensor 'y' size mismatch at index 0. expected 3, actual 5

# end
