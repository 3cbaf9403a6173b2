"""Gives a syntax tree for a code object that has no source, such as one that `exec` has made.

Each place on the stack becomes a variable, each instruction a statement, and each jump a trip round a loop that picks
the next block. Code with `with`, `except*`, `match`, `class`, `await` or `yield from` is not covered.

    return f(x) * 2         s1 = f; s2 = x; s0 = s1(s2); s1 = 2; s0 = s0 * s1; return s0
"""

from __future__ import annotations

import ast
import dis
import inspect
import keyword
import sys
import types
from collections.abc import Iterable
from typing import Any

# Instructions change their meaning between versions, so a newer one is not guessed at.
_NEWEST_PYTHON = 3, 14
# A place on the stack holds a value, the gap beside a callable, a variable that a comprehension has put aside, or the
# exception that is being handled.
_VALUE, _NULL, _SAVED, _HANDLED = range(4)
_IGNORED = "RESUME NOP PRECALL EXTENDED_ARG COPY_FREE_VARS MAKE_CELL NOT_TAKEN END_FOR".split()
_NEVER_RAISING = "SWAP COPY POP_TOP POP_EXCEPT PUSH_EXC_INFO STORE_FAST LOAD_CONST JUMP_FORWARD JUMP_BACKWARD".split()
_LAST_IN_A_BLOCK = "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD"
_CONSTANT_CLASSES = types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes
# For each instruction: how many operands it takes, and its result.
_EXPRESSIONS = {
    "UNARY_NEGATIVE": (1, "-{}"), "UNARY_POSITIVE": (1, "+{}"), "UNARY_INVERT": (1, "~{}"), "UNARY_NOT": (1, "not {}"),
    "INTRINSIC_UNARY_POSITIVE": (1, "+{}"), "TO_BOOL": (1, "True if {} else False"), "BINARY_SUBSCR": (2, "{}[{}]"),
    "BINARY_SLICE": (3, "{}[{}:{}]"), "LIST_TO_TUPLE": (1, "(*{},)"), "INTRINSIC_LIST_TO_TUPLE": (1, "(*{},)"),
    "GET_ITER": (1, "(__item__ for __item__ in {})"), "YIELD_VALUE": (1, "yield {}"), "RETURN_GENERATOR": (0, "None"),
    "LOAD_CLOSURE": (0, "None"), "FORMAT_SIMPLE": (1, "f'{{{}}}'"), "FORMAT_WITH_SPEC": (2, "f'{{{}:{{{}}}}}'"),
    "LOAD_ASSERTION_ERROR": (0, "AssertionError"),
    "IMPORT_NAME": (2, "__import__({name!r}, (lambda: 0).__globals__, None, {1}, {0})"),
}  # fmt: skip
_STATEMENTS = {
    "POP_TOP": (1, "del {}"), "POP_ITER": (1, "del {}"), "RETURN_VALUE": (1, "return {}"),
    "STORE_SUBSCR": (3, "{1}[{2}] = {0}"), "DELETE_SUBSCR": (2, "del {}[{}]"), "STORE_SLICE": (4, "{1}[{2}:{3}] = {0}"),
    "POP_EXCEPT": (1, "del {}"), "RERAISE": (1, "raise {}"),
    "STORE_NAME": (1, "__names__[{name!r}] = {}"), "DELETE_NAME": (0, "del __names__[{name!r}]"),
}  # fmt: skip
# These change a container that lies further down the stack.
_ADDITIONS = {
    "LIST_APPEND": (1, "{}.append({})"), "SET_ADD": (1, "{}.add({})"), "MAP_ADD": (2, "{}[{}] = {}"),
    "LIST_EXTEND": (1, "{}.extend({})"), "SET_UPDATE": (1, "{}.update({})"), "DICT_UPDATE": (1, "{}.update({{**{}}})"),
    "DICT_MERGE": (1, "{0} = {{}}.__class__(**{0}, **{1})"),
}  # fmt: skip
_DISPLAYS = {"BUILD_TUPLE": "({})", "BUILD_LIST": "[{}]", "BUILD_SET": "{{{} *()}}", "BUILD_STRING": "''.join(({}))"}
_CONDITIONS = {"NOT_NONE": "{} is not None", "NONE": "{} is None", "TRUE": "{}", "FALSE": "not {}"}
_CONVERSIONS = "", "!s", "!r", "!a"


class NotDecompiled(Exception):
    """Its message names what the code has that is not covered."""


def decompile(code: types.CodeType) -> ast.FunctionDef:
    """A `def` that does what `code` does. For the code of `eval` or `exec`, it takes the mapping of local names."""
    if sys.version_info[:2] > _NEWEST_PYTHON:
        raise NotDecompiled("the instructions of a newer Python")
    constants: dict[str, Any] = {}
    lines = _Function(code, constants).definition()
    tree = ast.parse("\n".join(text for text, _ in lines))
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name) and node.value.id in constants:
            node.value = ast.copy_location(ast.Constant(constants[node.value.id]), node)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Subscript):
            node.value = node.value.slice if getattr(node.value.value, "id", "") == "__slice__" else node.value
        if hasattr(node, "lineno"):
            line = lines[node.lineno - 1][1]
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return tree.body[0]  # type: ignore[return-value]


def _name(name: str) -> str:
    """A name as it may stand in text. The iterator of a comprehension is called `.0`."""
    if name != ".0" and (not name.isidentifier() or keyword.iskeyword(name)):
        raise NotDecompiled(f"the name {name!r}")
    return "__iterator__" if name == ".0" else name


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) in (tuple, frozenset) else type(value) in _CONSTANT_CLASSES


def _listed(items: Iterable[str]) -> str:
    return "".join(f"{item}, " for item in items)


class _Function:
    """The text of one function. The values of its constants go into `constants`, and never into the text."""

    def __init__(self, code: types.CodeType, constants: dict[str, Any]) -> None:
        self.code, self.constants = code, constants
        self.instructions = list(dis.get_instructions(code))
        self.index_at = {instruction.offset: k for k, instruction in enumerate(self.instructions)}
        self.targets = {i.argval for i in self.instructions if i.opcode in dis.hasjrel}
        # A generator's own handler only turns `StopIteration` into an error, which the new generator does too.
        entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        self.handlers = [e for e in entries if self.instructions[self.index_at[e.target]].opname != "CALL_INTRINSIC_1"]
        self.targets |= {entry.target for entry in self.handlers}
        # By the offset of each block that is reached: the stack on entry to it, and its lines.
        self.stacks: dict[int, list[int]] = {0: []}
        self.blocks: dict[int, list[tuple[str, int]]] = {}
        self.line = code.co_firstlineno
        self.last_constant: Any = None
        self.keywords: tuple[str, ...] = ()

    def definition(self) -> list[tuple[str, int]]:
        """Each line of text, with its line in the code's file."""
        self._require_covered()
        while waiting := self.stacks.keys() - self.blocks.keys():
            self._block(min(waiting))
        code, first = self.code, self.code.co_firstlineno
        signature, parameters = self._signature()
        globals_ = {i.argval for i in self.instructions if i.opname.endswith("_GLOBAL") or i.opname == "LOAD_NAME"}
        head = [f"global {_name(name)}" for name in sorted(globals_)]
        head += [f"nonlocal {_name(name)}" for name in code.co_freevars]
        head += [f"{_name(name)}: 0" for name in (*code.co_varnames, *code.co_cellvars) if name not in parameters]
        head += ["if False: yield"] * bool(code.co_flags & inspect.CO_GENERATOR)
        body = self.blocks[0]
        if self.targets:
            head, body = [*head, "__block__ = 0", "while True:"], []
            for offset, block in sorted(self.blocks.items()):
                body += [(f" if __block__ == {offset}:", block[0][1]), *((f"  {text}", at) for text, at in block)]
        return [(f"def __function__({signature}):", first), *((f" {text}", first) for text in head)] + [
            (f" {text}", line) for text, line in body
        ]

    def _require_covered(self) -> None:
        if self.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise NotDecompiled("`async`")
        if "locals" in self.code.co_names:
            raise NotDecompiled("`locals`")

    def _signature(self) -> tuple[str, list[str]]:
        code = self.code
        if not code.co_flags & inspect.CO_OPTIMIZED:
            return "__names__", []
        names, rest, extra = inspect.getargs(code)
        parts = [_name(name) for name in names] + ([f"**{_name(extra)}"] if extra else [])
        if rest or code.co_kwonlyargcount:
            parts.insert(code.co_argcount, f"*{_name(rest) if rest else ''}")
        if code.co_posonlyargcount:
            parts.insert(code.co_posonlyargcount, "/")
        return ", ".join(parts), [*names, *filter(None, (rest, extra))]

    def _block(self, start: int) -> None:
        self.stack, self.lines = list(self.stacks[start]), self.blocks.setdefault(start, [])
        for instruction in self.instructions[self.index_at[start] :]:
            if instruction.offset in self.targets and instruction.offset != start:
                return self.emit(self.jump(instruction.offset))
            self.line = instruction.positions and instruction.positions.lineno or self.line
            before, count = list(self.stack), len(self.lines)
            self._translate(instruction)
            if len(self.lines) > count and instruction.opname not in _NEVER_RAISING:
                self._protect(instruction, before, count)
            if instruction.opname.startswith(_LAST_IN_A_BLOCK):
                return None

    def _protect(self, instruction: Any, stack: list[int], start: int) -> None:
        """Put the lines of an instruction, from `start` on, under its handler and the exception being handled."""

        def under(*heads: str) -> None:
            self.lines[start:] = [(head, self.line) for head in heads] + [(f" {t}", at) for t, at in self.lines[start:]]

        if _HANDLED in stack and instruction.opname.startswith(("CALL", "RAISE")):
            under(f"try: raise __stack_{len(stack) - 1 - stack[::-1].index(_HANDLED)}__", "except:")
        for entry in self.handlers:
            if entry.start <= instruction.offset < entry.end:
                after, self.stack = self.stack, stack[: entry.depth]
                places = " = ".join(self.new() for _ in range(1 + entry.lasti))
                under("try:")
                self.emit(f"except BaseException as __error__: {places} = __error__; {self.jump(entry.target)}")
                self.stack = after

    def emit(self, text: str) -> None:
        self.lines.append((text, self.line))

    def place(self, depth: int = 1) -> str:
        return f"__stack_{len(self.stack) - depth}__"

    def pop(self, count: int = 1) -> list[str]:
        """The variables of the top places, the lowest first, without gaps."""
        names = [self.place(depth) for depth in range(count, 0, -1) if self.stack[-depth] != _NULL]
        del self.stack[len(self.stack) - count :]
        return names

    def new(self, kind: int = _VALUE) -> str:
        self.stack.append(kind)
        return self.place()

    def push(self, expression: str) -> None:
        self.emit(f"{self.new()} = {expression}")

    def jump(self, offset: int) -> str:
        if self.stacks.setdefault(offset, list(self.stack)) != self.stack:
            raise NotDecompiled("a jump that changes the stack")
        return f"__block__ = {offset}; continue"

    def _translate(self, instruction: Any) -> None:
        name, value = instruction.opname.replace("_BORROW", "").removesuffix("_CHECK"), instruction.argval
        name = instruction.argrepr if name == "CALL_INTRINSIC_1" else name
        if name in _EXPRESSIONS:
            self.push(_EXPRESSIONS[name][1].format(*self.pop(_EXPRESSIONS[name][0]), name=value))
        elif name in _STATEMENTS:
            self.emit(_STATEMENTS[name][1].format(*self.pop(_STATEMENTS[name][0]), name=value))
        elif name in _ADDITIONS:
            items = self.pop(_ADDITIONS[name][0])
            self.emit(_ADDITIONS[name][1].format(self.place(value), *items))
        elif name in _DISPLAYS:
            self.push(_DISPLAYS[name].format(_listed(self.pop(value))))
        elif "JUMP" in name:
            self._branch(name, value)
        elif name.endswith(("_FAST", "_DEREF", "_GLOBAL")):
            self.stack += [_NULL] * (name == "LOAD_GLOBAL" and instruction.arg & 1)
            # From Python 3.13, one instruction may stand for two.
            for action, variable in zip(name.split("_")[::2], value if type(value) is tuple else (value,)):
                self._variable(action, _name(variable))
        elif name not in _IGNORED and not (self._operation(name, instruction) or self._call(name, instruction)):
            raise NotDecompiled(f"the instruction {name}")

    def _branch(self, name: str, target: int) -> None:
        if "_IF_" not in name:
            return self.emit(self.jump(target))
        condition = _CONDITIONS[name.partition("_IF_")[2].removesuffix("_OR_POP")].format(self.place())
        self.pop(name.startswith("POP"))
        self.emit(f"if {condition}: {self.jump(target)}")
        self.pop(name.endswith("POP"))

    def _variable(self, action: str, name: str) -> None:
        if action == "DELETE":
            self.emit(f"del {name}")
        elif action == "STORE" and self.stack[-1] == _SAVED:
            self.emit(f"{name} = None; del {name}")
            self.emit(f"for {name} in {self.pop()[0]}: pass")
        elif action == "STORE":
            self.emit(f"{name} = {self.pop()[0]}")
        else:
            self.push(name)

    def _constant(self, value: Any) -> None:
        self.last_constant = value
        if type(value) is slice:
            for bound in (value.start, value.stop, value.step):
                self._constant(bound)
            return self._slice(3)
        if not _is_constant(value) and type(value) is not types.CodeType:
            raise NotDecompiled(f"a constant of class {type(value).__name__}")
        self.constants[name := f"__constant_{len(self.constants)}__"] = value if _is_constant(value) else None
        self.push(name)

    def _slice(self, count: int) -> None:
        """Text can spell a slice only in a subscript, which `decompile` then takes away."""
        self.push(f"__slice__[{':'.join(self.pop(count))}]")

    def _operation(self, name: str, instruction: Any) -> bool:
        value, number, sign = instruction.argval, instruction.arg, instruction.argrepr
        match name:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                self._constant(value)
            case "RETURN_CONST":
                self._constant(value)
                self.emit(f"return {self.pop()[0]}")
            case "LOAD_COMMON_CONSTANT" if number == 0:
                self.push("AssertionError")
            case "LOAD_NAME":
                self.push(f"__names__[{value!r}] if {value!r} in __names__ else {_name(value)}")
            case "LOAD_FAST_AND_CLEAR" if value not in (*self.code.co_cellvars, *self.code.co_freevars):
                self.emit(f"try: {self.new(_SAVED)} = ({_name(value)},)")
                self.emit(f"except: {self.place()} = ()")
            case "LOAD_ATTR" | "LOAD_METHOD":
                [thing] = self.pop()
                self.stack += [_NULL] * (name == "LOAD_METHOD" or sys.version_info >= (3, 12) and number & 1)
                self.push(f"{thing}.{_name(value)}")
            case "LOAD_SUPER_ATTR":
                operands = self.pop(3)
                self.stack += [_NULL] * (number & 1)
                self.push("{}({}, {}).{name}".format(*operands, name=_name(value)))
            case "IMPORT_FROM":
                self.push(f"{self.place()}.{_name(value)}")
            case "STORE_ATTR":
                self.emit("{1}.{name} = {0}".format(*self.pop(2), name=_name(value)))
            case "DELETE_ATTR":
                self.emit(f"del {self.pop()[0]}.{_name(value)}")
            case "BINARY_OP" if sign.endswith("="):
                self.emit(f" {sign} ".join(self.pop(2)))
                self.new()
            case "BINARY_OP":
                self.push("{}[{}]".format(*self.pop(2)) if sign == "[]" else f" {sign} ".join(self.pop(2)))
            case "COMPARE_OP":
                self.push(f" {value} ".join(self.pop(2)))
            case "IS_OP" | "CONTAINS_OP":
                self.push(((" is ", " is not ") if name == "IS_OP" else (" in ", " not in "))[number].join(self.pop(2)))
            case "PUSH_EXC_INFO":
                self.stack[-1] = _HANDLED
                self.push(self.place())
            case "CHECK_EXC_MATCH":
                self.emit(f"try: raise {self.place(2)}")
                self.emit(f"except {self.place()}: {self.place()} = True")
                self.emit(f"except: {self.place()} = False")
            case "COPY":
                self.push(self.place(number))
            case "SWAP" if _NULL not in (self.stack[-1], self.stack[-number]):
                self.emit("{0}, {1} = {1}, {0}".format(self.place(), self.place(number)))
                self.stack[-1], self.stack[-number] = self.stack[-number], self.stack[-1]
            case "BUILD_SLICE":
                self._slice(number)
            case "BUILD_MAP":
                parts = self.pop(2 * number)
                self.push("{" + _listed(map(": ".join, zip(parts[::2], parts[1::2]))) + "}")
            case "BUILD_CONST_KEY_MAP":
                *items, keys = self.pop(number + 1)
                self.push("{" + _listed(f"{keys}[{k}]: {item}" for k, item in enumerate(items)) + "}")
            case "UNPACK_SEQUENCE" | "UNPACK_EX":
                [whole], star = self.pop(), number & 255 if name == "UNPACK_EX" else None
                parts = [self.new() for _ in range(number if star is None else star + 1 + (number >> 8))][::-1]
                self.emit(f"({_listed('*' * (k == star) + part for k, part in enumerate(parts))}) = {whole}")
            case "FOR_ITER":
                # From Python 3.13, an instruction after the loop takes the iterator off the stack.
                iterator, is_kept = self.place(), sys.version_info >= (3, 13)
                self.pop(not is_kept)
                leave = self.jump(value)
                self.stack += [_VALUE] * (not is_kept)
                self.emit(f"for {self.new()} in {iterator}: break")
                self.emit(f"else: {leave}")
            case "FORMAT_VALUE":
                thing, *spec = self.pop(2 if number & 4 else 1)
                self.push("f'{" + thing + _CONVERSIONS[number & 3] + "".join(f":{{{part}}}" for part in spec) + "}'")
            case "CONVERT_VALUE":
                self.push("f'{" + self.pop()[0] + _CONVERSIONS[number] + "}'")
            case "RAISE_VARARGS":
                self.emit("raise " + " from ".join(self.pop(number)))
            case _:
                return False
        return True

    def _call(self, name: str, instruction: Any) -> bool:
        number = instruction.arg
        match name:
            case "PUSH_NULL":
                self.stack.append(_NULL)
            case "KW_NAMES":
                self.keywords = self.code.co_consts[number]
            case "CALL" | "CALL_KW":
                keywords, self.keywords = self.last_constant if name == "CALL_KW" else self.keywords, ()
                self.pop(name == "CALL_KW")
                function, *args = self.pop(number + 2)
                labels = [""] * (len(args) - len(keywords)) + [f"{_name(word)}=" for word in keywords]
                self.push(f"{function}({_listed(map(str.__add__, labels, args))})")
            case "CALL_FUNCTION_EX":
                function, *args = self.pop(4 if number is None else 3 + (number & 1))
                self.push(f"{function}({_listed(map(str.__add__, ('*', '**'), args))})")
            case "MAKE_FUNCTION":
                self.pop()
                self._nested(self.last_constant)
                for flag in (8, 4, 2, 1):
                    if (number or 0) & flag:
                        self._complete(flag, self.pop()[0])
                self.push("__function__")
            case "SET_FUNCTION_ATTRIBUTE" if number <= 8:
                self._complete(number, self.pop(2)[0])
                self.push("__function__")
            case _:
                return False
        return True

    def _nested(self, code: types.CodeType) -> None:
        """Its free variables are found by their names, so the cells on the stack are not needed."""
        if not code.co_flags & inspect.CO_OPTIMIZED:
            raise NotDecompiled("`class`")
        self.lines += _Function(code, self.constants).definition()
        texts = {"name": code.co_name, "qualname": code.co_qualname, "doc": types.FunctionType(
            code, {}, closure=tuple(types.CellType() for _ in code.co_freevars)).__doc__}  # fmt: skip
        for field, text in texts.items() if code.co_varnames[:1] != (".0",) else ():
            self.constants[name := f"__constant_{len(self.constants)}__"] = text
            self.emit(f"__function__.__{field}__ = {name}")

    def _complete(self, flag: int, part: str) -> None:
        if flag == 4:
            self.emit(f"while {part}: __key__, __function__.__annotations__[__key__], *{part} = {part}")
        elif flag != 8:
            self.emit(f"__function__.{'__defaults__' if flag == 1 else '__kwdefaults__'} = {part}")
