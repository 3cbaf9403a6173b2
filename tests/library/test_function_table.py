"""docs/functions.md is generated from the registry and the handlers. `ADJOINT_UPDATE_GOLDEN=1` rewrites it."""

import importlib
import importlib.util
import inspect
import os
import re
from pathlib import Path

import numpy as np
import scipy

import adjoint as ad
from adjoint.generic.core.tables import HANDLERS
from adjoint.primitives import definitions as registry
from adjoint.primitives.registry import PARTIALS, unknown

PAGE = Path(__file__).parents[2] / "docs" / "functions.md"
PLACES = """math cmath numpy numpy:ndarray numpy:ufunc numpy.linalg numpy.fft numpy.lib.stride_tricks
    numpy.random:Generator scipy.special scipy.linalg scipy.fft scipy.fftpack scipy.sparse.linalg scipy.sparse.csgraph
    scipy.optimize scipy.optimize.elementwise scipy.integrate scipy.interpolate scipy.signal scipy.ndimage
    scipy.spatial.distance"""
HEAD = """# Functions with derivatives

These tables are generated from the registry. A function that is missing here still has a derivative if its Python
source leads to these.
[numpy.md](numpy.md), [scipy.md](scipy.md) and [scipy-arrays.md](scipy-arrays.md) describe the limits.

## In both tiers

One marked `*` has no derivative in typed code in some of its arguments, such as the order of a Bessel function.

"""
GENERIC_HEAD = """
## In generic code

The public functions of SciPy {}.{} that [generic code](tiers.md) adds, or covers for more arguments.

""".format(*scipy.__version__.split("."))


def installed_places():
    """The public objects of each place, by name. An older SciPy lacks some places."""
    found = {}
    for place in PLACES.split():
        module, _, cls = place.partition(":")
        if importlib.util.find_spec(module):
            owner = importlib.import_module(module)
            members = vars(getattr(owner, cls) if cls else owner)
            if module == "scipy.spatial.distance":
                members = {name: members[name] for name in owner.__all__}
            found[place.replace(":", ".")] = {name: thing for name, thing in members.items() if name[0] != "_"}
    return found


def typed_entry(name, thing):
    if registry.definition_of(thing) or registry.active_definition_of(thing):
        return name
    is_numpy = vars(np).get(name) is thing
    partials = PARTIALS.get(getattr(thing, "__name__", None) if is_numpy else thing) if callable(thing) else None
    return partials and name + "*" * (unknown in partials)


def generic_entry(name, thing):
    rows = [HANDLERS.get(id(function)) for function in (thing, inspect.unwrap(thing))] if callable(thing) else ()
    return name if any(row and row[0] is not row[1] for row in rows) else None


def table_of(places, entry):
    return {
        place: sorted(filter(None, (entry(name, thing) for name, thing in members.items())))
        for place, members in places.items()
    }


def text_of(table):
    rows = (f"| `{place}` | `{' '.join(names)}` |\n" for place, names in table.items() if names)
    return "| in | functions |\n|---|---|\n" + "".join(rows)


def test_the_page_is_current():
    places = installed_places()
    # This loads the handlers of all that is imported.
    ad.grad(lambda x: float(x), backend="generic")(1.0)
    typed = table_of(places, typed_entry)
    generic = table_of({place: places[place] for place in places if place.startswith("scipy")}, generic_entry)
    if os.environ.get("ADJOINT_UPDATE_GOLDEN"):
        PAGE.write_text(HEAD + text_of(typed) + GENERIC_HEAD + text_of(generic))
    first, _, second = (page := PAGE.read_text()).partition("## In generic code")
    listed = dict(re.findall(r"^\| `(\S+)` \| `(.*)` \|$", first, re.MULTILINE))
    for place, names in typed.items():
        assert names == [name for name in listed.get(place, "").split() if name.rstrip("*") in places[place]]
    # Which public functions have handlers depends on how a version of SciPy is put together.
    assert second.endswith(text_of(generic)) or GENERIC_HEAD not in page
