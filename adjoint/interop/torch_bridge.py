"""A call as a `torch.autograd.Function`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from adjoint.interop import calls
from adjoint.interop.calls import Call, fill, keyed, partition, pick, split


@dataclass
class _Run:
    """One application of a function, and what its forward pass finds out."""

    evaluate: Callable[[list[Any]], Any]
    call: Call | None = None
    # The tensors for which to record a tape.
    varied: tuple[int, ...] = ()
    result: Any = None
    pullback: Any = None


def apply(
    function: Callable[..., Any], backend: str, check_branches: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    template, tensors = calls.split_arguments(args, kwargs, torch.Tensor)
    call = Call(function, template, backend, check_branches)
    varied = tuple(k for k, tensor in enumerate(tensors) if tensor.requires_grad and torch.is_grad_enabled())
    return _start(_Run(call.evaluate, call, varied), tensors)


def _start(run: _Run, tensors: Sequence[torch.Tensor]) -> Any:
    outputs = _Operation.apply(run, *tensors)
    return fill(run.result, keyed(outputs))


def _to_numpy(tensor: torch.Tensor) -> Any:
    return calls.as_argument(tensor.numpy(force=True))


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


class _Repeatable(torch.autograd.Function):
    """Compares the results of two runs. It is an operation so that it sees plain tensors under `torch.func`."""

    @staticmethod
    def forward(first: torch.Tensor, second: torch.Tensor) -> None:
        calls.require_repeatable([_to_numpy(first)], [_to_numpy(second)])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Nothing is differentiated."""

    @staticmethod
    def vmap(info: Any, axes: Any, *pair: torch.Tensor) -> tuple[None, None]:
        leading = [tensor if axis is None else tensor.movedim(axis, 0) for tensor, axis in zip(pair, axes)]
        _Repeatable.apply(*torch.broadcast_tensors(*leading))
        return None, None


def _again(ctx: Any, derivative: Callable[..., Any], varied: Sequence[int], direction: Any) -> Any:
    """Apply `pull_back` or `push_forward` as an operation that can be differentiated in turn."""
    run, saved = ctx.run, ctx.saved_tensors
    inputs, outputs = saved[: ctx.count], saved[ctx.count :]
    settings = run.call.backend, run.call.check_branches
    value, found = apply(derivative, *settings, (run.call, *partition(inputs, varied), direction), {})
    for first, second in zip(outputs, pick(run.result, value)):
        _Repeatable.apply(first.detach(), second.detach())
    return found


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(run: _Run, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arrays = [_to_numpy(tensor) for tensor in tensors]
        if run.call and run.varied:
            value, run.pullback = run.call.vjp(*partition(arrays, run.varied))
        else:
            value = run.evaluate(arrays)
        run.result, leaves = calls.split_result(value)
        device = tensors[0].device if tensors else None
        return tuple(torch.as_tensor(np.array(leaf), device=device) for leaf in leaves)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        ctx.run, *tensors = inputs
        ctx.count, ctx.inexact = len(tensors), [_is_inexact(tensor) for tensor in output]
        ctx.mark_non_differentiable(*(tensor for tensor in output if not _is_inexact(tensor)))
        ctx.save_for_backward(*tensors, *output)
        ctx.save_for_forward(*tensors, *output)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> tuple[Any, ...]:
        run, varied = ctx.run, [k for k in range(ctx.count) if ctx.needs_input_grad[k + 1]]
        seed = fill(run.result, keyed([d if inexact else None for d, inexact in zip(cotangents, ctx.inexact)]))
        if run.pullback and set(varied) <= set(run.varied) and not torch.is_grad_enabled():
            template, tensors = split(seed, torch.Tensor)
            found = _start(_Run(lambda arrays: run.pullback(fill(template, keyed(arrays)))[0]), tensors)
        else:
            found = _again(ctx, calls.pull_back, varied, seed)
        return None, *(found[str(k)] if k in varied else None for k in range(ctx.count))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        varied = [k for k, tangent in enumerate(tangents) if tangent is not None and _is_inexact(tangent)]
        found = _again(ctx, calls.push_forward, varied, partition(tangents, varied)[1])
        return tuple(pick(ctx.run.result, found))

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], run: _Run, *tensors: torch.Tensor) -> tuple[Any, int]:
        rows = []
        for k in range(info.batch_size):
            row = _Run(run.evaluate, run.call)
            inputs = (tensor if axis is None else tensor.select(axis, k) for tensor, axis in zip(tensors, axes[1:]))
            rows.append(_Operation.apply(row, *inputs))
            run.result = row.result
        return tuple(torch.stack(column) for column in zip(*rows)), 0
