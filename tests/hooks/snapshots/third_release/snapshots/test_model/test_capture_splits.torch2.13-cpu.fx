# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, next call 1, compiled 1, range 1, signature 1, splits 1
detail: structure
graphs: 1
breaks: 2
recompiles: 0
frames left to eager: 0
facts:
    compiled: models or blocks = 1
    splits: graph 1 at DDP's buckets = 4 parts
notes, not compared:
    break: test_model.py: test_capture_splits: Unsupported method call: Dynamo does not know how to trace method `set_runtime_stats_and_log` of class `Logger`
    break: test_model.py: test_capture_splits: Attempted to call function marked as skipped: Dynamo developers have intentionally marked that the function `DistributedDataParallel._inside_ddp_forward` in file `torch/_compile.py` should not be traced.

# end
