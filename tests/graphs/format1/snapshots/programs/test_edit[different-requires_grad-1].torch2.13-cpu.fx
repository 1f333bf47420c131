# rockskip graph snapshot, format 1
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 1
breaks: 0
recompiles: 0
order: graph
stages: dynamo
ops in dynamo:
    torch.exp: 1

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input()
    exp_0: "f32[3]" = torch.exp(arg0)
    return (exp_0,)

# end
