"""Watches for frames that are not generic code and are given an active value, which would lose its derivative."""

import contextlib
import dis
import sys

from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import depth
from adjoint.generic.core.refusals import is_generic
from adjoint.support.ownership import Owner, owner_of

# No function of these gives a number that it has computed from its arguments.
LOOKING = "abc inspect logging pprint threading traceback warnings".split()
MAKERS = "wraps", "update_wrapper", "lru_cache", "namedtuple"
COMPUTING = "BINARY_OP", "BINARY_SUBSCR", "UNARY_NEGATIVE", "CALL", "CALL_KW", "CALL_FUNCTION_EX"


def module_of(frame):
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_answered_for(frame):
    """Whether a package's frame runs for a function that only looks, or for a handler, which records the call."""
    while not is_generic(frame.f_code) and owner_of(frame.f_globals) is Owner.PACKAGE:
        if module_of(frame) in LOOKING or frame.f_code.co_name in MAKERS:
            return True
        frame = frame.f_back
    is_handler = not is_generic(frame.f_code) and owner_of(frame.f_globals) is Owner.ADJOINT
    return is_handler and frame.f_code.co_name not in ("screened", "guarded")


def is_escape(frame):
    code, owner = frame.f_code, owner_of(frame.f_globals)
    if is_generic(code) or owner is Owner.ADJOINT or owner is Owner.PACKAGE and is_answered_for(frame):
        return False
    if code.co_names == ("_tuple_new",):
        return False
    if owner is Owner.PACKAGE and not any(step.opname in COMPUTING for step in dis.get_instructions(code)):
        return False
    named = [frame.f_globals.get(name) for name in code.co_names] if owner is Owner.USER else []
    return reaches_active([*frame.f_locals.values(), *named])


@contextlib.contextmanager
def escapes():
    """Gives a list, to which the name of each such function is added."""
    found = []

    def profile(frame, event, _):
        if event == "call" and depth() and is_escape(frame):
            found.append(frame.f_code.co_qualname)

    outer = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield found
    finally:
        sys.setprofile(outer)
