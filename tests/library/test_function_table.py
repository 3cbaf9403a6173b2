"""docs/functions.md is generated from the registry. `ADJOINT_UPDATE_GOLDEN=1` rewrites it."""

import importlib
import importlib.util
import os
import re
from pathlib import Path

import numpy as np

from adjoint.primitives import definitions as registry
from adjoint.primitives.registry import PARTIALS, unknown

PAGE = Path(__file__).parents[2] / "docs" / "functions.md"
PLACES = """math cmath numpy numpy:ndarray numpy:ufunc numpy.linalg numpy.fft numpy.lib.stride_tricks
    numpy.random:Generator scipy.special scipy.linalg scipy.fft scipy.sparse scipy.sparse.linalg scipy.optimize
    scipy.optimize.elementwise scipy.integrate scipy.interpolate scipy.signal scipy.ndimage scipy.spatial.distance"""
HEAD = """# Functions with derivatives

This table is generated from the registry. A function that is missing here still has a derivative if its Python source
leads to these. One marked `*` has none in some of its arguments, such as the order of a Bessel function.
[numpy.md](numpy.md) and [scipy.md](scipy.md) describe the limits.

| in | functions |
|---|---|
"""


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


def entry(name, thing):
    if registry.definition_of(thing) or registry.active_definition_of(thing):
        return name
    is_numpy = vars(np).get(name) is thing
    partials = PARTIALS.get(getattr(thing, "__name__", None) if is_numpy else thing) if callable(thing) else None
    return partials and name + "*" * (unknown in partials)


def test_the_page_is_current():
    places = installed_places()
    table = {
        place: sorted(filter(None, (entry(name, thing) for name, thing in members.items())))
        for place, members in places.items()
    }
    if os.environ.get("ADJOINT_UPDATE_GOLDEN"):
        PAGE.write_text(HEAD + "".join(f"| `{place}` | `{' '.join(names)}` |\n" for place, names in table.items()))
    listed = dict(re.findall(r"^\| `(\S+)` \| `(.*)` \|$", PAGE.read_text(), re.MULTILINE))
    for place, names in table.items():
        assert names == [name for name in listed[place].split() if name.rstrip("*") in places[place]]
