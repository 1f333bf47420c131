# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo
ops in dynamo:
    torch.exp: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input()
    exp_0: "f32[3]" = torch.exp(arg0)
    return (exp_0,)

# end
