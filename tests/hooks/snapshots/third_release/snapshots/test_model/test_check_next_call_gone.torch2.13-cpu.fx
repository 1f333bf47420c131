# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, next call 1, compiled 1, range 1, signature 1, splits 1
detail: structure
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
facts:
    compiled: models or blocks = 1
    next call: the same call = compiles again
notes, not compared:
    next call: test_model.py: forward: self.calls == 0

# end
