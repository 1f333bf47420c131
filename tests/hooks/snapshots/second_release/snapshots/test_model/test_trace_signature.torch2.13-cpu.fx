# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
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
