# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: fx
ops in fx:
    Tensor.sin: 1
facts:
    signature: result = one value

## graph 1: fx
def forward():
    arg0 = input()
    sin_0 = Tensor.sin(arg0)
    return (sin_0,)

# end
