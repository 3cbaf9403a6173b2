"""What the attempts to specialize one call learn, and hand on to the next attempt."""

from __future__ import annotations

import types
from dataclasses import dataclass, field
from typing import Any

from adjoint.specialize.core.schema import Schema


@dataclass(slots=True)
class Facts:
    """What earlier attempts found out. It only grows, so restarting ends."""

    # A site is a number for a point of the program as it is inlined and unrolled, the same on every attempt.
    sites: dict[Any, int] = field(default_factory=dict)
    # Sites whose objects have to exist at run time.
    heap: set[int] = field(default_factory=set)
    # Sites of packed lists, and the types of their items.
    packed: dict[int, Any] = field(default_factory=dict)
    # Sites of long lists from outside that cannot come in as arrays.
    unpacked: set[int] = field(default_factory=set)
    # The attributes of modules, classes and functions that the program assigns, as (identity of namespace, name).
    assigned: set[tuple[int, str]] = field(default_factory=set)
    # Sites of calls that failed their trial, and are left until they run.
    abandoned: set[int] = field(default_factory=set)
    # Sites of calls that recur; or with pools, the code of the program's functions that do.
    recursive: set[int | types.CodeType] = field(default_factory=set)
    # Sites of loops over a few numbers that are not unrolled; None if all are.
    rolled: set[int] | None = None
    # Whether calls share specializations; the functions that have several calls; and those that are inlined even so.
    shares_calls: bool = False
    repeated: set[types.CodeType] = field(default_factory=set)
    unshared: set[types.CodeType] = field(default_factory=set)
    # Whether the program has dynamic operations, which can see and change globals and arguments.
    dynamic: bool = False
    # Whether the program is itself a dynamic operation, whose arguments carry derivatives by their identities.
    nested: bool = False
    # By the identity of a module's globals: those of them that its functions assign.
    module_variables: dict[int, set[str]] = field(default_factory=dict)
    # Set if the objects that escape are to be rows of pools, and not real.
    schema: Schema | None = None
