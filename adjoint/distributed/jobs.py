"""The client's side: builds the task graphs, and has Dask run them."""

from __future__ import annotations

import copy
import dataclasses
import operator
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask.base
import dask.threaded
import numpy as np

import adjoint as ad
from adjoint.distributed import partitions, tasks
from adjoint.distributed.shipping import Definitions

Graph = dict[Any, Any]
# The partitions from the first number up to, but not including, the second.
Span = tuple[int, int]


def halves(span: Span) -> tuple[Span, Span]:
    """The shape of the tree follows from the number of partitions alone."""
    middle = (span[0] + span[1] + 1) // 2
    return (span[0], middle), (middle, span[1])


def spans(span: Span) -> Iterator[Span]:
    yield span
    for half in halves(span) if span[1] - span[0] > 1 else ():
        yield from spans(half)


@dataclass(eq=False)
class Job:
    """The functions and data of one call of `map_reduce`, as they were then, and the derivative to take of them."""

    definitions: Definitions
    captured: bytes
    # The tasks that give the partitions, and their keys.
    graph: Graph
    keys: list[Any]
    # Whether the result is the plain sum of the partitions' results.
    is_sum: bool
    steps: tuple[str, ...] = ()
    # What the forward sweep gave, if the reverse sweep has to run the function again.
    noted: Any = None

    @staticmethod
    def start(mapper: Any, reducer: Any, count: int, data: Any) -> Job:
        kind, parts = partitions.split(data)
        if not parts:
            raise ValueError("map_reduce needs at least one partition")
        definitions, name = Definitions(), f"partition-{uuid.uuid4().hex}"
        graph: Graph = {}
        for shared in {id(part.dask): part.dask for part in parts if not isinstance(part, partitions.Plain)}.values():
            graph.update(shared)
        keys = [(name, k) if isinstance(part, partitions.Plain) else part.key for k, part in enumerate(parts)]
        try:
            captured = definitions.dumps((mapper, reducer, count, kind))
            for key, part in zip(keys, parts):
                if isinstance(part, partitions.Plain):
                    graph[key] = tasks.Pickled(definitions.dumps(part.value))
        except Exception as error:
            error.add_note("map_reduce pickles its functions, what they capture, and plain partitions.")
            raise
        return Job(definitions, captured, graph, keys, reducer.function in (operator.add, np.add))

    def derived(self, step: str) -> Job:
        is_sum = self.is_sum and step == "paired"
        return dataclasses.replace(self, steps=(*self.steps, step), is_sum=is_sum, noted=None)

    def note(self, value: Any) -> None:
        self.noted = copy.deepcopy(value)

    def confirm(self, value: Any) -> None:
        """A derivative of another run than the one that gave the value would be wrong."""
        if self.noted is not None and not _is_close(value, self.noted):
            raise ad.UnsupportedError(
                "the reverse sweep of map_reduce ran the function again, and got another result",
                "Seed random draws from the partition, and leave the data as it is until the derivative is done.",
            )

    def total(self, inputs: tuple[Any, ...]) -> Any:
        run = _Pass(self, inputs, None)
        return _value_of(_scheduler()(run.upwards(), run.key("result", run.root)))

    def pull_back(self, inputs: tuple[Any, ...], seed: Any) -> Any:
        """The partial results come first, so that no partition has to wait in memory for its seed."""
        run = _Pass(self, inputs, seed)
        keys = [run.key("result", span) for span in spans(run.root)]
        with _computed(run.upwards(), keys) as (results, root):
            self.confirm(_value_of(root))
            graph = run.downwards() | dict(zip(keys, results))
            return _scheduler()(graph, run.key("cotangent", run.root)).value


class _Pass:
    """The graphs of one pass over the data."""

    def __init__(self, job: Job, inputs: tuple[Any, ...], seed: Any) -> None:
        self.job, self.token, self.root = job, uuid.uuid4().hex, (0, len(job.keys))
        # As a task, and not scattered, it outlives any worker.
        self.call = f"map_reduce-call-{self.token}"
        call = tasks.Call(job.definitions, job.captured, job.steps, job.definitions.dumps((inputs, seed)))
        self.start = job.graph | {self.call: call}

    def key(self, what: str, span: Span) -> Any:
        return f"map_reduce-{what}-{'partition' if span[1] - span[0] == 1 else 'tree'}-{self.token}", *span

    def upwards(self) -> Graph:
        graph = dict(self.start)
        for span in spans(self.root):
            if span[1] - span[0] == 1:
                task: Any = tasks.map_partition, self.call, self.job.keys[span[0]]
            else:
                task = tasks.combine, self.call, *(self.key("result", half) for half in halves(span))
            graph[self.key("result", span)] = task
        return graph

    def downwards(self) -> Graph:
        """Seeds go down the tree, and cotangents come up it again."""
        graph, top = dict(self.start), f"map_reduce-seed-{self.token}"
        graph[top] = tasks.root_seed, self.call
        pending = [(self.root, top, 0)]
        for span, above, side in pending:
            if span[1] - span[0] == 1:
                graph[self.key("cotangent", span)] = (
                    tasks.pull_back_partition,
                    self.call,
                    above,
                    side,
                    self.job.keys[span[0]],
                )
                continue
            seeds, parts = self.key("seeds", span), halves(span)
            graph[seeds] = tasks.split_seed, self.call, above, side, *(self.key("result", half) for half in parts)
            graph[self.key("cotangent", span)] = tasks.add_cotangents, *(self.key("cotangent", h) for h in parts), seeds
            pending += [(half, seeds, k) for k, half in enumerate(parts)]
        return graph


def _scheduler() -> Any:
    return dask.base.get_scheduler() or dask.threaded.get


@contextmanager
def _computed(graph: Graph, keys: list[Any]) -> Iterator[tuple[list[Any], tasks.Held]]:
    """Results that stay on the cluster for a while, if there is one, and the first of them."""
    get = _scheduler()
    if not hasattr(getattr(get, "__self__", None), "gather"):
        results = list(get(graph, keys))
        yield results, results[0]
        return
    futures = get(graph, keys, sync=False)
    try:
        yield futures, futures[0].result()
    finally:
        for future in futures:
            future.release()


def _value_of(result: tasks.Held) -> Any:
    if result.value is tasks.Absent.RESULT:
        raise ValueError("every partition is empty, and the function of map_reduce fails on empty ones")
    # It may hold a captured array, which is read-only.
    return copy.deepcopy(result.value)


def _is_close(first: Any, second: Any) -> bool:
    """Whether two results have the same floats, up to the rounding of two compilations or machines."""
    ours, theirs = (tasks.floats_in(result) for result in (first, second))
    if list(map(np.shape, ours)) != list(map(np.shape, theirs)):
        return False
    for a, b in zip(ours, theirs):
        slack = np.finfo(np.result_type(a)).eps ** 0.4 * np.max(np.abs(b), initial=0.0, where=np.isfinite(b))
        if not np.allclose(a, b, 0.0, slack, equal_nan=True):
            return False
    return True
