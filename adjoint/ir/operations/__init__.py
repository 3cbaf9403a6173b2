"""The classes of operations. Each states its fields, names its operands, and checks its own types.

    make      builder.append(Load([array, *index], checked=True), FLOAT).result     # `append` takes the results' types
              builder.append(Loop.over(start, stop, step, TRUE, carried, body), *types)
              builder.map("add", x, y), builder.store(array, index, item), ...   # the common ones have methods
              builder.repeat(op, args), op.with_operands(args)                   # the same class and attributes
    test      isinstance(op, Loop);  is_map(value.op, "add", "subtract");  match op: case Map(name="add"): ...
    operands  loop.start, loop.carried, loop.params, loop.updated, store.index, store.item, branch.then, ...
              Each can be assigned. `op.args` holds them all, for code that treats all operations alike.
    traits    op.effect, op.reads(), op.writes(), op.flows(), op.is_removable, op.is_cheap, op.attributes()
              Of a `Map`: op.traits (its row in `adjoint.ir.elementwise`), op.is_native, op.calls_library
    rewrite   for builder, op in rewrite(block): builder.keep(op), or emit something else    # `adjoint.ir.rewrite`

An operation never changes its class: put a new one in its place. These bases stand for groups of operations:

    Access          Load, ElementWrite (Store, Increment)
    ArrayWrite      Assign, Accumulate
    View            Subscript, Transpose, Reshape, Broadcast, ComplexPart, Diagonal, Detach
    LayoutQuery     AxisQuery (Dim, Stride), Address, Viewable
    StackOp         ItemTransfer (Push, Pop), BulkTransfer (Reserve, Release), StackCopy, StackSize, StackAdd
    Invocation      Call, Derive
    Untyped         LocalOp (Get, Set, Delete), Capturing (Closure, Generator), Apply, For, While, Try, ...
"""

from adjoint.ir.nodes import Effect
from adjoint.ir.operations.arithmetic import (
    AnyLane,
    Map,
    Primitive,
    Reduce,
    Reduction,
    Shuffle,
    SumTo,
    is_map,
    is_primitive,
)
from adjoint.ir.operations.arrays import (
    Access,
    Accumulate,
    Address,
    Alloc,
    ArrayWrite,
    Assign,
    AxisQuery,
    Broadcast,
    ComplexPart,
    Copy,
    Detach,
    Diagonal,
    Dim,
    ElementWrite,
    Entry,
    Increment,
    LayoutQuery,
    Load,
    Reshape,
    Store,
    Stride,
    Subscript,
    Transpose,
    View,
    Viewable,
    ZerosLike,
)
from adjoint.ir.operations.calls import (
    Box,
    Call,
    Derive,
    DeriveMode,
    DynamicCall,
    Foreign,
    Invocation,
    Request,
    Role,
    Unbox,
)
from adjoint.ir.operations.control import (
    ARRAY_STATEMENT,
    FOREVER,
    MOST_CHUNKS,
    Checkpoint,
    Chunks,
    Exit,
    If,
    Labeled,
    Loop,
    Raise,
)
from adjoint.ir.operations.stacks import (
    BulkTransfer,
    ItemTransfer,
    NewStack,
    Pop,
    Push,
    ReadPrimal,
    Release,
    Reserve,
    StackAdd,
    StackCopy,
    StackOp,
    StackSize,
    Undo,
)
from adjoint.ir.operations.untyped import (
    Apply,
    Capturing,
    Closure,
    Delete,
    For,
    Forget,
    Generator,
    Get,
    GetGlobal,
    LocalOp,
    Set,
    SetGlobal,
    Try,
    Unsupported,
    Untyped,
    While,
    Yield,
)

__all__ = [
    "FOREVER", "Access", "Accumulate", "Address", "Alloc", "AnyLane", "Apply", "ArrayWrite", "Assign", "AxisQuery",
    "Box", "Broadcast", "BulkTransfer", "Call", "Capturing", "Checkpoint", "Chunks", "Closure", "ComplexPart", "Copy",
    "Delete", "Derive", "Detach", "Diagonal", "Dim", "DynamicCall", "Effect", "ElementWrite", "Entry", "Exit", "For",
    "Foreign", "Forget", "Generator", "Get", "GetGlobal", "If", "Increment", "Invocation", "ItemTransfer", "Labeled",
    "LayoutQuery", "Load", "LocalOp", "Loop", "Map", "DeriveMode", "NewStack", "Pop", "Primitive", "Push", "Raise",
    "ReadPrimal", "Reduce", "Reduction", "Release", "Request", "Reserve", "Reshape", "Role", "Set", "SetGlobal",
    "Shuffle", "StackAdd", "StackCopy", "StackOp", "StackSize", "Store", "Stride", "Subscript", "SumTo", "Transpose",
    "Try", "Unbox", "Undo", "Unsupported", "Untyped", "View", "Viewable", "While", "Yield", "ZerosLike", "is_map",
    "is_primitive",
    "MOST_CHUNKS",
    "ARRAY_STATEMENT",
]  # fmt: skip
