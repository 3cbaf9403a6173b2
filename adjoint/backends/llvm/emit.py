"""Translates functions of scalar IR to LLVM, one operation at a time.

Each function becomes `i1 @function.N(ptr %run, ptr %out, ...)`. It stores its results in `%out` and returns true, or
sets a Python exception and returns false.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from adjoint.analysis.aliases import Aliases
from adjoint.backends.llvm import arithmetic, elementary, foreign, memory, objects, vectors
from adjoint.backends.llvm.assembler import Assembler, Links, Module, parts_of, scalar_type
from adjoint.backends.llvm.chunks import emit_chunks
from adjoint.backends.llvm.layout import RUN
from adjoint.backends.llvm.memory import Descriptor
from adjoint.backends.llvm.modules import Plan
from adjoint.backends.llvm.pieces import Step, emit_in_pieces, emit_late, is_late
from adjoint.backends.llvm.state import CELL, FunctionState
from adjoint.ir import operations as ops
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.rewrite import definitions, operands
from adjoint.ir.types import OBJECT, Scalar, Stack, Type, lanes_of
from adjoint.support.errors import locate_site
from adjoint.support.position import Position

# The fuel that a call uses.
CALL_COST = 8
# An innermost loop of no more trips than this uses none.
FEW_TRIPS = 64


def emit_program(entry: Function, aliases: Aliases, reordered: bool, whole: bool = False) -> list[tuple[str, Links]]:
    """The text and the links of each module, or of one for the `whole` program. The first has the function `entry`,
    with Python's fastcall convention.

    In a `reordered` program an error may not be the one that Python would meet first, so `Retry` takes its place.
    """
    plan, modules, sites = Plan(entry, whole), [], list[Position | None]()
    for number in range(len(plan.exports)):
        module, names = Module(first_site=len(sites)), plan.names(number)
        for function in list(names):
            Emitter(module, names, plan, aliases, function in plan.short_of_stack).function(function, function is entry)
        modules.append(module)
        sites += module.positions
    _emit_entry(modules[0], tuple(sites), reordered)
    return [(module.text(), module.links(plan.symbols(number))) for number, module in enumerate(modules)]


def _emit_entry(module: Module, sites: tuple[Position | None, ...], reordered: bool) -> None:
    asm = Assembler(module)
    asm.entry.append(f"  %run = alloca {RUN.storage}")
    result = asm.scratch("ptr")
    with asm.unless(asm.call("i1", "adjoint_begin", "ptr %run")):
        asm.do("ret ptr null")
        asm.begin("dead")
    done = asm(f"call i1 @function.0(ptr %run, ptr {result}, ptr %args)")
    asm.call("void", "adjoint_hold")
    with asm.unless(done):
        if reordered:
            is_error = asm.call("i32", "PyErr_ExceptionMatches", f"ptr {module.object(Exception)}")
            with asm.unless(asm(f"icmp eq i32 {is_error}, 0")):
                asm.retry()
        failed_at = asm(f"load i64, {asm.of_run('failed_at')}")
        report = functools.partial(locate_site, sites)
        asm.call("void", "adjoint_report", f"ptr {module.object(report)}", f"i64 {failed_at}")
        asm.do(f"store ptr null, ptr {result}")
    asm.do(f"ret ptr {asm(f'load ptr, ptr {result}')}")
    module.definitions += [
        "define ptr @entry(ptr %self, ptr %args, i64 %count) {",
        "start:",
        *asm.entry,
        *asm.lines,
        "}",
    ]


def _lender(value: Value) -> Value:
    """The array or stack whose reference keeps a view alive."""
    while isinstance(value.op, ops.View | ops.BulkTransfer):
        value = value.op.args[0]
    return value


def _item_type(stack: Value) -> Type:
    assert isinstance(stack.type, Stack)
    return stack.type.item


def _is_brief(loop: ops.Loop) -> bool:
    """Whether a loop surely has too few trips to spend fuel on, as has the remainder of a vector loop."""

    def is_rounded(part: Value, whole: Value) -> bool:
        match part.op:
            case ops.Map(name="bitwise_and", args=[given, Constant(value=mask)]):
                return given is whole and -FEW_TRIPS <= mask < 0
        return False

    match loop.start, loop.stop, loop.stop.op:
        case Constant(value=start), Constant(value=stop), _:
            return bool(abs(stop - start) <= FEW_TRIPS)
        case Constant(value=0), _, ops.Map(name="subtract", args=[whole, part]):
            return is_rounded(part, whole)
    return is_rounded(loop.start, loop.stop)


def _hides_index(loop: ops.Loop) -> bool:
    """Whether LLVM's search for the best induction variables, its slowest pass, has nothing to gain in a loop.

    That is so in a remainder, and where whole vectors follow each other in memory. The index then goes through
    `llvm.expect`, which is no instruction, and which the search cannot see through.
    """
    if not loop.bounded or isinstance(loop.start, Constant) and isinstance(loop.stop, Constant):
        return False
    if loop.short or is_constant(loop.step, 1):
        return loop.short
    inner = set(definitions(loop.body))
    accesses = (op for op in loop.body.walk() if isinstance(op, ops.Access))
    return all(op.unit_axis is not None or inner.isdisjoint(op.index) for op in accesses)


def _flat(types: Sequence[Type]) -> list[str]:
    return [part for type in types for part in parts_of(type)]


class Emitter(FunctionState):
    def __init__(
        self, module: Module, names: dict[Function, str], plan: Plan, aliases: Aliases, short_of_stack: bool
    ) -> None:
        """Code that is `short_of_stack` has no late pieces, since LLVM needs much, and tests for room before a call."""
        super().__init__(module, aliases)
        self.names, self.plan, self.short_of_stack = names, plan, short_of_stack

    def function(self, function: Function, is_entry: bool) -> None:
        body, params = function.body, ["ptr %args"] if is_entry else []
        self.take_fuel()
        self.has_gil = is_entry
        for k, param in enumerate(body.params):
            if not is_entry:
                self.registers[param] = [self.fresh() for _ in parts_of(param.type)]
                params += [f"{type} {name}" for type, name in zip(parts_of(param.type), self.registers[param])]
                continue
            thing = self(f"load ptr, ptr {self.offset('%args', k, 'ptr')}")
            if param.type == OBJECT:
                self.registers[param] = [thing]
            else:
                self.own(param, objects.unbox(self, param.type, thing, k in function.contiguous))
        self.has_gil = False
        for k, (type, part) in enumerate(zip(_flat([v.type for v in body.yields]), self.block(body))):
            self.do(f"store {type} {part}, ptr {self.offset('%out', CELL * k)}")
        self.leave_fuel()
        self.do("ret i1 true")
        self.begin("unwind")
        self.call("void", "adjoint_unwind", "ptr %run", "ptr %slots", f"i64 {self.slot_count}", attributes="cold")
        self.do("ret i1 false")
        slots, linkage = f"[{self.slot_count} x ptr]", "" if function in self.plan.exported else "internal "
        self.module.definitions += [
            f"define {linkage}i1 @{self.names[function]}({', '.join(['ptr %run', 'ptr %out', *params])}) "
            # The alias classes of a kernel say nothing about those of its callers, so their code must not mix.
            f'{"noinline " * (not is_entry)}"prefer-vector-width"="512" {{',
            "start:",
            f"  %slots = alloca {slots}",
            "  %fuel = alloca i64",
            *self.entry,
            f"  store {slots} zeroinitializer, ptr %slots",
            *self.lines,
            "}",
        ]

    def block(self, block: Block) -> list[str]:
        """Emit a block, and give its yields, each with a reference of its own."""
        owned = [*block.params, *(result for op in block.ops for result in op.results)]
        last = {value: -1 for value in owned if not value.is_scalar}
        for index, op in enumerate(block.ops):
            last.update({v: index for v in map(_lender, (*operands(op), *op.results)) if v in last})
        last.update({value: len(block.ops) for value in map(_lender, block.yields) if value in last})
        dying: dict[int, list[Value]] = {}
        for value, index in last.items():
            dying.setdefault(index, []).append(value)
        released = *dying.get(-1, ()), *dying.get(len(block.ops), ())
        steps = [(op, dying.get(index, ())) for index, op in enumerate(block.ops)]
        emit_in_pieces(self, steps, (*block.yields, *released), self.steps)
        parts = [part for value in block.yields for part in self.retain(value)]
        for value in released:
            self.drop(value)
        return parts

    def steps(self, steps: Sequence[Step]) -> None:
        for op, released in steps:
            self.position = op.position
            self.operation(op)
            for value in released:
                self.drop(value)

    def operation(self, op: Op) -> None:
        match op:
            case ops.Map():
                self.own(op.result, [self.compute(op, self.scalars(op.args))])
            case ops.Access():
                self.emit_access(op)
            case ops.If():
                self.emit_if(op)
            case ops.Loop():
                self.emit_loop(op)
            case ops.Dim():
                self.own(op.result, [self.array(op.array).shape[op.axis]])
            case ops.Stride():
                self.own(op.result, [self.array(op.array).strides[op.axis]])
            case ops.Address():
                self.own(op.result, [self(f"ptrtoint ptr {self.array(op.array).data} to i64")])
            case ops.View():
                view = memory.view(self, op, self.array(op.array), self.scalars(op.args[1:]))
                self.registers[op.result] = view.parts()
            case ops.Alloc():
                self.emit_alloc(op)
            case ops.Shuffle():
                self.own(op.result, [vectors.shuffle(self, op, self.scalars(op.args))])
            case ops.AnyLane():
                self.own(op.result, [vectors.any_lane(self, self.one(op.vector), lanes_of(op.vector.type))])
            case ops.NewStack():
                self.own(op.result, [memory.new_stack(self, _item_type(op.result))])
            case ops.StackOp():
                self.emit_stack_operation(op)
            case ops.Box():
                self.own(op.result, [self.present(objects.box(self, op.value.type, self.get(op.value), op.weak))])
            case ops.Unbox():
                self.own(op.result, objects.unbox(self, op.result.type, self.one(op.value)))
            case ops.Call():
                self.emit_call(op)
            case ops.Foreign():
                foreign.emit_foreign(self, op)
            case ops.Raise():
                foreign.emit_raise(self, op)
            case ops.Chunks():
                emit_chunks(self, op, self.outline)
            case _:
                raise AssertionError(f"{op} should have been lowered")

    def scalars(self, values: Sequence[Value]) -> list[str]:
        return list(map(self.one, values))

    def array(self, value: Value) -> Descriptor:
        return Descriptor.of(self.get(value))

    def emit_if(self, op: ops.If) -> None:
        types = _flat([result.type for result in op.results])
        arms = lambda: self.arm(op, op.then), lambda: self.arm(op, op.otherwise)
        self.own_all(op.results, self.choose(self.one(op.condition), types, *arms, likely=op.likely))

    def arm(self, op: ops.If, block: Block) -> list[str]:
        late = not self.short_of_stack and is_late(op, block)
        return emit_late(self, block, self.block) if late else self.block(block)

    def emit_loop(self, op: ops.Loop) -> None:
        """A loop that is `bounded` by the size of an array spends its fuel at once, so its body has no poll."""
        body, (start, stop, step), begins = op.body, self.scalars(op.bounds), self.one(op.begins)
        trips = self.trips(start, stop, step)
        if op.bounded and not _is_brief(op):
            self.spend(trips, poll=not self.polled)
        types = ["i64", "i1", *_flat([result.type for result in op.results])]
        # An index that may come near the limits of 64 bits is computed from a count of the trips.
        first, end, advance = "0", trips, "add nuw i64 1"
        if op.bounded:
            first, end, advance = start, self(f"add i64 {start}, {self.times(trips, step)}"), f"add nsw i64 {step}"
        initial = [first, begins, *(part for value in op.carried for part in self.retain(value))]
        before, head, inside, after = self.label, self.fresh("head"), self.fresh("body"), self.fresh("done")
        self.do(f"br label %{head}")
        self.begin(head)
        phis, at = [self.fresh() for _ in types], len(self.lines)
        self.lines += [""] * len(phis)
        more = self(f"icmp ne i64 {phis[0]}, {end}")
        unbroken = is_constant(op.begins, True) and is_constant(op.continues, True)
        self.do(f"br i1 {more if unbroken else self(f'and i1 {more}, {phis[1]}')}, label %{inside}, label %{after}")
        self.begin(inside)
        index = phis[0] if op.bounded else self(f"add i64 {start}, {self.times(phis[0], step)}")
        if _hides_index(op):
            index = self.call("i64", "llvm.expect.i64", f"i64 {index}", "i64 0")
        self.own_all(body.params, [index, *phis[2:]])
        outer = self.speculative, self.polled, self.inlines
        if not op.bounded:
            self.spend("1")
            self.polled = not any(isinstance(inner, ops.Foreign) for inner in body.walk())
        self.speculative, self.inlines = self.speculative or op.speculative, True
        yields = self.block(body)
        self.speculative, self.polled, self.inlines = outer
        following = [self(f"{advance}, {phis[0]}"), *yields]
        for k, (name, type) in enumerate(zip(phis, types)):
            self.lines[at + k] = f"  {name} = phi {type} [{initial[k]}, %{before}], [{following[k]}, %{self.label}]"
        self.do(f"br label %{head}{self._hints()}")
        self.begin(after)
        self.own_all(op.results, phis[2:])

    def _hints(self) -> str:
        """Unrolling a loop of unknown length gains little beside vectors, and takes most of the time to compile."""
        hint = self.module.node('!{!"llvm.loop.unroll.runtime.disable"}')
        return ", !llvm.loop " + self.module.node(f"distinct !{{!{len(self.module.metadata)}, {hint}}}")

    def outline(self, function: Function) -> str:
        """Emit one more function, and give its name."""
        self.names[function] = f"function.{len(self.names)}"
        Emitter(self.module, self.names, self.plan, self.aliases, True).function(function, False)
        return self.names[function]

    def emit_call(self, op: ops.Call) -> None:
        """The errors of a kernel are those of the line that calls it."""
        calls = self.of_run("calls")
        may_be_deep = not op.kernel and (self.short_of_stack or op.callee in self.plan.graph.recursive)
        left = self._descend(calls) if may_be_deep else ""
        if not op.kernel:
            self.spend(str(CALL_COST))
        self.leave_fuel()
        types = _flat([result.type for result in op.results])
        out = self.scratch(f"[{2 * len(types)} x i64]")
        args = [f"{type} {part}" for arg in op.args for type, part in zip(parts_of(arg.type), self.get(arg))]
        done = self(f"call i1 {self._symbol(op.callee)}({', '.join(['ptr %run', f'ptr {out}', *args])})")
        if op.kernel:
            self.require(done)
        else:
            self.propagate(done, notes_call=op.shared)
        if left:
            self.do(f"store i64 {left}, {calls}")
        self.take_fuel()
        self.own_all(
            op.results, [self(f"load {type}, ptr {self.offset(out, CELL * k)}") for k, type in enumerate(types)]
        )

    def _symbol(self, function: Function) -> str:
        if function in self.names:
            return f"@{self.names[function]}"
        types = _flat([param.type for param in function.params])
        return self.module.callee(*self.plan.exported[function], ["ptr", "ptr", *types])

    def _descend(self, calls: str) -> str:
        """Count one more call against the limits on recursion, and give how many were left before."""
        left, floor = self(f"load i64, {calls}"), self(f"load i64, {self.of_run('floor')}")
        frame = self("ptrtoint ptr %slots to i64")
        room, some = self(f"icmp ugt i64 {frame}, {floor}"), self(f"icmp sgt i64 {left}, 0")
        with self.unless(self(f"and i1 {room}, {some}")):
            self.require(self.call("i1", "adjoint_deepen", "ptr %run", f"i64 {left}", f"i64 {frame}"))
        self.do(f"store i64 {self(f'sub i64 {left}, 1')}, {calls}")
        return left

    def compute(self, op: ops.Map, args: list[str]) -> str:
        if (lanes := lanes_of(op.result.type)) == 1:
            if not self.inlines and op.is_series:
                return elementary.call(self, op.name, op.result.dtype, *args)
            return arithmetic.emit_map(self, op, args)
        wide = vectors.Widened(self, lanes)
        return wide.result(scalar_type(op.result.dtype), arithmetic.emit_map(wide, op, args))

    def emit_alloc(self, op: ops.Alloc) -> None:
        shape = self.scalars(op.shape)
        if op.frame_size is not None:
            self.registers[op.result] = memory.in_frame(self, shape, op.frame_size, op.zero).parts()
        else:
            self.own(op.result, memory.allocate(self, shape, op.result.dtype, op.zero).parts())

    def emit_access(self, op: ops.Access) -> None:
        at = memory.address(self, op, self.array(op.array), self.scalars(op.index))
        if not isinstance(op, ops.ElementWrite):
            return self.own(op.result, [memory.load(self, at, op.result.type, self.tag(op.array))])
        item = self.one(op.item)
        if self.alias_class(op.array) in self.aliases.unboxed:
            memory.require_writeable(self, self.one(op.array))
        if isinstance(op, ops.Increment):
            addition = ops.Map([op.item] * 2, results=[op.item.like()], name="add", contract=op.contract)
            item = self.compute(addition, [memory.load(self, at, op.item.type, self.tag(op.array)), item])
        memory.store(self, at, item, op.item.type, self.tag(op.array))

    def emit_stack_operation(self, op: ops.StackOp) -> None:
        stack, type = self.one(op.stack), _item_type(op.stack)
        if isinstance(op, ops.StackCopy):
            return self.own(
                op.result, [self.present(self.call("ptr", "adjoint_copy_stack", "ptr %run", f"ptr {stack}"))]
            )
        key = self.alias_class(op.stack)
        # A stack of arrays is in the alias class of those arrays, but its items are not their elements.
        items = key if isinstance(type, Scalar) else ("items", key)
        match op:
            case ops.Push():
                memory.push(self, stack, type, self.get(op.item), key, self.module.tag(items))
                self.retain(op.item)
            case ops.Pop():
                self.own(op.result, memory.pop(self, stack, type, key, self.module.tag(items)))
            case ops.StackSize():
                self.own(op.result, [self(f"udiv i64 {memory.filled(self, stack, key)}, {memory.item_size(type)}")])
            case ops.BulkTransfer():
                size = self(f"mul i64 {self.one(op.count)}, {op.result.dtype.itemsize}")
                data = (memory.reserve if isinstance(op, ops.Reserve) else memory.release)(self, stack, size, key)
                self.registers[op.result] = Descriptor("null", data, [self.one(op.count)], ["1"]).parts()
            case _:
                raise AssertionError(f"{op} should have been lowered")
