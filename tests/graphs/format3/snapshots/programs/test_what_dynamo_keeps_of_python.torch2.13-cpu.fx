# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    Tensor.clone: 1
    Tensor.to: 1
    getattr: 1
    operator.getitem: 1
    operator.gt: 1
    operator.iadd: 1
    operator.invert: 1
    operator.matmul: 1
    operator.neg: 1
    operator.pow: 1
    operator.setitem: 1
    torch.amp.autocast_mode._enter_autocast: 1
    torch.amp.autocast_mode._exit_autocast: 1
    torch.full: 1
ops in forward:
    aten._to_copy.default: 3
    aten.add.Tensor: 1
    aten.bitwise_not.default: 1
    aten.clone.default: 1
    aten.fill.Tensor: 1
    aten.full.default: 1
    aten.gt.Scalar: 1
    aten.index.Tensor: 1
    aten.lift_fresh_copy.default: 1
    aten.mm.default: 1
    aten.neg.default: 1
    aten.permute.default: 1
    aten.pow.Tensor_Scalar: 1
    aten.select.int: 2
    aten.select_scatter.default: 1
    aten.slice.Tensor: 1
    aten.slice_scatter.default: 1
    aten.unsqueeze.default: 1
facts:
    result: result = tuple of 5
    result: result.[0-4] = graph1.out0, graph1.out1, ..., graph1.out4

## graph 1: dynamo
def forward():
    arg0: "f32[3, 4]" = input()
    arg1: "i64[1]" = input()
    clone_0: "f32[3, 4]" = Tensor.clone(arg0)
    setitem_0 = operator.setitem(clone_0, (0, slice(1, 3, None)), inf)
    iadd_0: "f32[3, 4]" = operator.iadd(clone_0, -2)
    enter_autocast_0 = torch.amp.autocast_mode._enter_autocast(main_device, torch.bfloat16, True, None)
    getattr_0: "f32[4, 3][1, 4]" = getattr(iadd_0, 'T')
    matmul_0: "bf16[3, 3]" = operator.matmul(iadd_0, getattr_0)
    exit_autocast_0 = torch.amp.autocast_mode._exit_autocast(enter_autocast_0)
    getitem_0: "bf16[3, 1, 1]" = operator.getitem(matmul_0, (Ellipsis, None, arg1))
    neg_0: "f32[3, 4]" = operator.neg(iadd_0)
    pow_0: "f32[3, 4]" = operator.pow(neg_0, 2)
    full_0: "c64[2]" = torch.full((2,), 1 + 2j, device=main_device)
    gt_0: "b8[3, 4]" = operator.gt(iadd_0, 0)
    invert_0: "b8[3, 4]" = operator.invert(gt_0)
    to_0: "f16[3, 4]" = Tensor.to(iadd_0, torch.float16)
    return (
        getitem_0,
        pow_0,
        full_0,
        invert_0,
        to_0,
    )

## graph 1: forward
def forward():
    arg0: "f32[3, 4]" = input()
    arg1: "i64[1]" = input()
    clone_0: "f32[3, 4]" = aten.clone.default(arg0)
    constant_0: "f32[]" = constant(sha256='d7173dd8a9e81ded')
    lift_fresh_copy_0: "f32[]" = aten.lift_fresh_copy.default(constant_0)
    select_0: "f32[4]" = aten.select.int(clone_0, 0, 0)
    slice_0: "f32[2]" = aten.slice.Tensor(select_0, 0, 1, 3)
    fill_0: "f32[2]" = aten.fill.Tensor(slice_0, lift_fresh_copy_0)
    select_1: "f32[4]" = aten.select.int(clone_0, 0, 0)
    slice_scatter_0: "f32[4]" = aten.slice_scatter.default(select_1, fill_0, 0, 1, 3)
    select_scatter_0: "f32[3, 4]" = aten.select_scatter.default(clone_0, slice_scatter_0, 0, 0)
    add_0: "f32[3, 4]" = aten.add.Tensor(select_scatter_0, -2)
    permute_0: "f32[4, 3][1, 4]" = aten.permute.default(add_0, [1, 0])
    to_copy_0: "bf16[4, 3][1, 4]" = aten._to_copy.default(permute_0, dtype=torch.bfloat16)
    to_copy_1: "bf16[3, 4]" = aten._to_copy.default(add_0, dtype=torch.bfloat16)
    mm_0: "bf16[3, 3]" = aten.mm.default(to_copy_1, to_copy_0)
    unsqueeze_0: "bf16[3, 1, 3]" = aten.unsqueeze.default(mm_0, 1)
    index_0: "bf16[3, 1, 1]" = aten.index.Tensor(unsqueeze_0, [None, None, arg1])
    neg_0: "f32[3, 4]" = aten.neg.default(add_0)
    pow_0: "f32[3, 4]" = aten.pow.Tensor_Scalar(neg_0, 2)
    full_0: "c64[2]" = aten.full.default([2], 1 + 2j, device=main_device, pin_memory=False)
    gt_0: "b8[3, 4]" = aten.gt.Scalar(add_0, 0)
    bitwise_not_0: "b8[3, 4]" = aten.bitwise_not.default(gt_0)
    to_copy_2: "f16[3, 4]" = aten._to_copy.default(add_0, dtype=torch.float16)
    return (
        index_0,
        pow_0,
        full_0,
        bitwise_not_0,
        to_copy_2,
    )

# end
