"""Follows links in one tight loop. A walk by batches would find the objects of a chain one batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from adjoint.runtime.objects.forms import Form, Layout, Link, OneOf, Parts, Things, attribute_reader


@dataclass(slots=True)
class _Route:
    """How to go on from the objects of one class and family, or from tuples of one form."""

    # What gives an object's fields; or None, for a container.
    read: Callable[[Any], Mapping[Any, Any]] | None
    # By their identities: the objects that have numbers, and those that have just been reached.
    numbered: Mapping[int, int]
    reached: dict[int, Any] = field(default_factory=dict)
    # The fields that lead on, each with the route for each class that it may hold.
    links: list[tuple[Any, dict[type, _Route]]] = field(default_factory=list)


class Chains:
    """It checks nothing, and passes over whatever the forms do not allow."""

    def __init__(self, layouts: Mapping[int, Layout], numbers: Mapping[int, Mapping[int, int]]) -> None:
        self._layouts, self._numbers = layouts, numbers
        self._routes: dict[tuple[type, int], _Route] = {}

    def _route(self, cls: type, family: int) -> _Route:
        if (cls, family) not in self._routes:
            layout = self._layouts[family]
            read = None if not layout.holds_records(cls) else dict if cls is dict else attribute_reader(cls)
            route = self._routes[cls, family] = _Route(read, self._numbers[family])
            self._link(route, {name: form for name, form in layout.forms.items() if name in layout.loaded})
        return self._routes[cls, family]

    def _link(self, route: _Route, forms: Mapping[Any, Form]) -> _Route:
        route.links += [(name, targets) for name, form in forms.items() if (targets := self._targets(form))]
        return route

    def _targets(self, form: Form) -> dict[type, _Route]:
        if isinstance(form, OneOf):
            return {cls: route for option in form.options for cls, route in self._targets(option).items()}
        if isinstance(form, Link) and form.family in self._layouts:
            return {cls: self._route(cls, form.family) for cls in form.classes}
        if isinstance(form, Parts) and form.names is None:
            route = self._link(_Route(lambda items: dict(enumerate(items)), {}), dict(enumerate(form.parts)))
            return dict.fromkeys(form.classes if route.links else (), route)
        return {}

    def beyond(self, cls: type, family: int, things: Things) -> Iterator[tuple[type, int, dict[int, Any]]]:
        """By class, family and identity, the objects without numbers that some objects lead to."""
        pending = [(thing, self._route(cls, family)) for thing in things]
        for thing, route in pending:
            fields = route.read and route.read(thing)
            for name, targets in route.links:
                for part in (thing.values() if name == "value" else thing) if fields is None else (fields.get(name),):
                    target = targets.get(type(part))
                    if target is not None and (key := id(part)) not in target.reached and key not in target.numbered:
                        target.reached[key] = part
                        pending.append((part, target))
        for (cls, family), route in self._routes.items():
            if route.reached:
                yield cls, family, route.reached
                route.reached = {}
