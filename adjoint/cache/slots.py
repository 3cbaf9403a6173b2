"""Keeps machine code, with the objects that it needs, under a description of what it was compiled from."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Protocol

from adjoint.cache import store
from adjoint.cache.objects import Uncacheable, decode, encode
from adjoint.support.fingerprint import key_for

# An object file, and the Python object that each of its external symbols stands for.
Image = tuple[bytes, dict[str, Any]]


class Description(Protocol):
    """`words` are equal for things that compile alike, and then so is the meaning of each place in `constants`."""

    words: list[Any]
    constants: list[Any]
    # The place of each object in `constants`, by its identity.
    places: dict[int, int]


class Slot:
    """The place in the cache for what `inputs` compile to, if they can be described. Make it before they change."""

    def __init__(self, describe: Callable[..., Description], *inputs: Any) -> None:
        self._key: str | None = None
        try:
            self._description = describe(*inputs)
        except (Uncacheable, RecursionError):
            return
        self._key = key_for(describe.__name__, ascii(self._description.words))

    def load(self) -> Image | None:
        if self._key is None or (payload := store.read(self._key)) is None:
            return None
        head, _, code = payload.partition(b"\n")
        try:
            return code, {name: decode(data, self._description.constants) for name, data in json.loads(head).items()}
        except (Uncacheable, ImportError):
            return None

    def save(self, image: Image) -> None:
        # Passes are imported on first use, so the files must be those of the key even now.
        if self._key is None or key_for() is None:
            return
        code, objects = image
        try:
            head = {name: encode(thing, self._description.places) for name, thing in objects.items()}
        except Uncacheable:
            return
        store.write(self._key, json.dumps(head).encode() + b"\n" + code)
