"""Every private name of torch's that the package relies on, and the check that this torch has them.

An entry is `module` or `module:attribute.attribute`; `|` joins spellings of which any one will do. Words in
brackets are variables and attributes that the function's own code must mention, for what cannot be looked up
before it runs. `tests/graphs/torch_api/test_manifest.py` holds the list complete.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import types
from typing import Any

import torch

from pytest_rockskip.messages import RockskipError

MET_VERSIONS = "2.9, 2.11, 2.13, 2.14 and 2.16"
# With the separator, or it would take in torchvision and its kin.
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep

# By topic, so that a watch imports only what it uses. "dynamo" is always checked, a need when it is stated.
NAMES: dict[str, tuple[str, ...]] = {
    "dynamo": (
        "torch._C:DisableTorchFunction",
        "torch._C:_DisableFuncTorch",
        "torch._C._dynamo.eval_frame:set_code_exec_strategy",
        "torch._C._dynamo.eval_frame:set_eval_frame",
        "torch._dynamo:callback_handler.end_callbacks",
        "torch._dynamo:callback_handler.start_callbacks",
        "torch._dynamo:reset_code_caches",
        "torch._dynamo.aot_compile:aot_compile_fullgraph",
        "torch._dynamo.compiled_autograd",
        "torch._dynamo.config:_config",
        "torch._dynamo.convert_frame:CatchErrorsWrapper.__init__ (_torchdynamo_orig_backend)",
        "torch._dynamo.convert_frame:_compile (code globals locals closure)",
        "torch._dynamo.convert_frame:compile_frame",
        "torch._dynamo.convert_frame:exceeds_recompile_limit",
        "torch._dynamo.convert_frame:get_and_maybe_log_recompilation_reasons",
        "torch._dynamo.convert_frame:input_codes.seen",
        "torch._dynamo.eval_frame:OptimizeContext.__init__",
        "torch._dynamo.eval_frame:OptimizedModule.__init__ (_orig_mod)",
        "torch._dynamo.eval_frame:_TorchDynamoContext.__call__.compile_wrapper"
        " (_callback_from_stance args cleanups fn kwargs self)",
        "torch._dynamo.eval_frame:_TorchDynamoContext.__init__ (export)",
        "torch._dynamo.eval_frame:_callback_from_stance",
        "torch._dynamo.eval_frame:_debug_get_cache_entry_list",
        "torch._dynamo.exc:SkipFrame",
        "torch._dynamo.exc:Unsupported.__init__ (msg real_stack)",
        "torch._dynamo.exc:Unsupported.add_to_stats",
        "torch._dynamo.exc:UserError",
        "torch._dynamo.exc:format_error_msg",
        "torch._dynamo.external_utils:wrap_inline.inner (args fn kwargs)",
        "torch._dynamo.guards:_get_closure_vars",
        "torch._dynamo.output_graph:OutputGraph.call_user_compiler",
        "torch._dynamo.output_graph:OutputGraph.compile_subgraph (reason tx)",
        "torch._dynamo.output_graph:OutputGraph.install_global_unsafe",
        "torch._dynamo.resume_execution:ContinueExecutionCache.generated_code_metadata",
        "torch._dynamo.source:ConstDictKeySource",
        "torch._dynamo.source:DefaultsSource",
        "torch._dynamo.source:GlobalSource",
        "torch._dynamo.source:LocalSource",
        "torch._dynamo.source:TensorPropertySource",
        "torch._dynamo.source:is_constant_source",
        "torch._dynamo.types:FrameAction",
        "torch._dynamo.types:FrameExecStrategy",
        "torch._dynamo.utils:counters",
        "torch._dynamo.utils:get_current_node",
        "torch._dynamo.utils:orig_code_map",
        "torch._dynamo.variables.nn_module:record_nn_module_stack",
        "torch._functorch._aot_autograd.descriptors:BufferAOTInput",
        "torch._functorch._aot_autograd.descriptors:GradAOTOutput",
        "torch._functorch._aot_autograd.descriptors:InputMutationAOTOutput",
        "torch._functorch._aot_autograd.descriptors:IntermediateBaseAOTOutput",
        "torch._functorch._aot_autograd.descriptors:ParamAOTInput",
        "torch._functorch._aot_autograd.descriptors:PlainAOTInput",
        "torch._functorch._aot_autograd.descriptors:PlainAOTOutput",
        "torch._functorch._aot_autograd.descriptors:SavedForBackwardsAOTOutput",
        "torch._functorch._aot_autograd.descriptors:SubclassGetAttrAOTInput",
        "torch._functorch._aot_autograd.descriptors:SubclassGetAttrAOTOutput",
        "torch._functorch._aot_autograd.descriptors:SubclassSizeAOTInput",
        "torch._functorch._aot_autograd.descriptors:SubclassStrideAOTInput",
        "torch._functorch._aot_autograd.descriptors:SyntheticBaseAOTInput",
        "torch._functorch._aot_autograd.descriptors:TangentAOTInput",
        "torch._functorch._aot_autograd.descriptors:ViewBaseAOTInput",
        "torch._guards:TracingContext.__init__ (fake_mode traced_code)",
        "torch._guards:TracingContext.extract_stack",
        "torch._guards:TracingContext.try_get",
        "torch._higher_order_ops.triton_kernel_wrap:kernel_side_table",
        "torch._ops:OpOverload",
        "torch._ops:OpOverloadPacket",
        "torch._subclasses.fake_tensor:FakeTensor",
        "torch._subclasses.fake_tensor:maybe_get_fake_mode",
        "torch._subclasses.functional_tensor:FunctionalTensor",
        "torch:_TorchCompileInductorWrapper.__call__",
        "torch.fx._lazy_graph_module:_LazyGraphModule",
        "torch.fx._utils:lazy_format_graph_code",
        "torch.nn:Module._call_impl.__code__",
        "torch.utils._python_dispatch:_disable_current_modes",
    ),
    "sizes": ("torch.fx.experimental.symbolic_shapes:ShapeEnv._log_guard",),
    "splits": ("torch._dynamo.backends.distributed:DDPOptimizer.compile_fn (buckets)",),
    "aot": (
        "torch._dynamo.symbolic_convert:TensorifyState.force_specializations",
        "torch._functorch.aot_autograd:SerializableAOTDispatchCompiler",
        "torch._functorch.aot_autograd:aot_module_simplified (bw_compiler fw_compiler inference_compiler)",
        "torch._functorch.config:_config",
        "torch._guards:GuardsContext",
        "torch._guards:HopDispatchSetCache",
        "torch._guards:tracing",
        "torch._inductor.codecache:GuardedCache.iterate_over_candidates",
        "torch._inductor.config:_config",
    ),
    "post_grad": (
        "torch._functorch._aot_autograd.schemas:AOTConfig.__post_init__",
        "torch._inductor.compile_fx:_recursive_post_grad_passes",
    ),
    "inductor": (
        "torch._functorch._aot_autograd.schemas:AOTConfig.__post_init__",
        "torch._inductor.codegen.mps:MetalScheduling.define_kernel",
        "torch._inductor.codegen.multi_kernel:MultiKernelState.define_dispatcher|define_kernel",
        "torch._inductor.codegen.wrapper:PythonWrapperCodegen.define_kernel",
        "torch._inductor.codegen.wrapper:PythonWrapperCodegen.define_user_defined_triton_kernel",
        "torch._inductor.graph:GraphLowering._compile_to_module_lines",
        "torch._inductor.utils:get_fused_kernel_name",
        "torch._inductor.virtualized:V",
    ),
    "threads": (
        "torch._functorch._aot_autograd.schemas:AOTConfig.__post_init__",
        "torch._functorch.aot_autograd:aot_module_simplified (args fw_compiler mod)",
        "torch._inductor.metrics",
        "torch._inductor.output_code:CompiledFxGraph.__init__ (inductor_post_grad_graph_str)",
        "torch._inductor.output_code:CompiledFxGraph.post_compile",
        "torch._inductor.utils:parallel_num_threads",
    ),
    "saves": (
        "torch._C._autograd:_top_saved_tensors_default_hooks",
        "torch.autograd.function:FunctionCtx.save_for_backward",
        "torch.utils._python_dispatch:is_traceable_wrapper_subclass",
    ),
    "code": (
        "torch._C:_current_autograd_node",
        "torch._inductor.output_code:CompiledFxGraph.__call__",
        "torch._inductor.output_code:CompiledFxGraph.__init__ (fx_kwargs source_code)",
    ),
    "backward": ("torch.autograd:_engine_run_backward",),
    "parity": (
        "torch:Tensor._backward_hooks",
        "torch:Tensor._base",
        "torch:Tensor._indices",
        "torch:Tensor._is_zerotensor",
        "torch:Tensor._post_accumulate_grad_hooks",
        "torch:Tensor._values",
        "torch:Tensor._version",
        "torch:Tensor._view_func_unsafe",
        "torch:_from_functional_tensor",
        "torch:_is_functional_tensor",
        "torch._C:DisableTorchFunctionSubclass",
        "torch._C:_DisableTorchDispatch",
        "torch._C:_FunctionBase._sequence_nr",
        "torch._C:_TorchDispatchModeKey.FAKE",
        "torch._C:_current_graph_task_id",
        "torch._C:_dispatch_dump",
        "torch._C:_get_dispatch_mode",
        "torch._C:_get_privateuse1_backend_name",
        "torch._C:_len_torch_dispatch_stack",
        "torch._C._autograd:SavedTensor",
        "torch._C._autograd:_get_sequence_nr",
        "torch._C._autograd:_top_saved_tensors_default_hooks",
        "torch._C._autograd:_unsafe_set_version_counter",
        "torch._C._functorch:get_dynamic_layer_stack_depth",
        "torch._C._functorch:get_unwrapped",
        "torch._C._functorch:is_functorch_wrapped_tensor",
        "torch._C._functorch:pop_dynamic_layer_stack_and_undo_to_depth",
        "torch._dynamo:OptimizedModule",
        "torch._dynamo.config:codegen_config",
        "torch._dynamo.compiled_autograd:compiled_autograd_enabled",
        "torch._dynamo.output_graph:OutputGraph.__init__ (side_effects)",
        "torch._dynamo.side_effects:SideEffects.__init__ (id_to_variable keepalive store_attr_mutations)",
        "torch._dynamo.side_effects:SideEffects.is_modified",
        "torch._dynamo.source:is_from_global_source",
        "torch._functorch.config:donated_buffer",
        "torch._functorch.config:patch",
        "torch._library.custom_ops:CustomOpDef.__init__ (_backward_fn _init_fn)",
        "torch._library.custom_ops:OPDEFS",
        "torch._library.simple_registry:singleton.find",
        "torch._ops:OpOverload.__init__ (_schema)",
        "torch._ops:OpOverloadPacket.__init__ (_qualified_op_name)",
        "torch.autograd:_profiler_enabled",
        "torch.autograd.forward_ad:_current_level",
        "torch.nn.modules.module:_global_forward_hooks",
        "torch.nn.modules.module:_global_forward_pre_hooks",
        "torch.overrides:_get_current_function_mode_stack",
        "torch.utils._device:DeviceContext",
        "torch.utils._python_dispatch:TorchDispatchMode",
        "torch.utils._pytree:tree_leaves",
        "torch.utils._pytree:tree_map_only",
    ),
    "side compiles": (
        "torch._guards:tracing",
        "torch._inductor.compile_fx:compile_fx (ignore_shape_env)",
        "torch._inductor.config:codegen_config",
        "torch._inductor.config:fallback_random",
        "torch._inductor.config:patch",
        "torch._subclasses.fake_tensor:FakeTensorMode",
    ),
    "bisection": ("torch._inductor.compiler_bisector:CompilerBisector.do_bisect",),
    "distributed": (
        "torch.distributed._functional_collectives:AsyncCollectiveTensor",
        "torch._C._distributed_c10d:_resolve_process_group",
    ),
}
# Some versions lack these, and the code that uses them allows for it.
OPTIONAL = ("torch._C._dynamo.eval_frame:set_fullgraph_compiled_frame_count",)


class InternalsMovedError(RockskipError):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"cannot watch torch.compile on torch {torch.__version__}, because its internals are not where "
            f"pytest-rockskip expects them: {detail}. This release has met torch {MET_VERSIONS}; "
            "upgrade pytest-rockskip, or report this with the torch version"
        )


@functools.cache
def require(topic: str) -> None:
    """Raise unless this torch has all names of the topic."""
    for entry in NAMES.get(topic, ()):
        path, _, mentioned = entry.removesuffix(")").partition(" (")
        found = find(path)
        code = found if isinstance(found, types.CodeType) else _own_code(found)
        if code and (missing := set(mentioned.split()) - _mentioned_in(code)):
            raise InternalsMovedError(f"{path.replace(':', '.')} no longer has {min(missing)!r}")


def find(path: str) -> Any:
    """Look up `module:attribute.attribute`. A function within a function is found as its code."""
    module, _, attributes = path.partition(":")
    try:
        found = importlib.import_module(module)
        for attribute in filter(None, attributes.split(".")):
            found = _member(found, attribute.split("|"))
    except (ImportError, AttributeError):
        raise InternalsMovedError(f"{path.replace(':', '.')} is missing") from None
    return found


def _member(owner: Any, spellings: list[str]) -> Any:
    for name in spellings:
        if hasattr(owner, name):
            return getattr(owner, name)
    for inner in inspect.unwrap(owner).__code__.co_consts:
        if isinstance(inner, types.CodeType) and inner.co_name in spellings:
            return inner
    raise AttributeError(spellings[0])


def _own_code(found: object) -> types.CodeType | None:
    """None while a test's mock or one of our hooks stands in its place."""
    code = inspect.unwrap(found).__code__ if isinstance(found, types.FunctionType) else None
    return code if code and code.co_filename.startswith(TORCH_FOLDER) else None


def _mentioned_in(code: types.CodeType) -> set[str]:
    return {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}
