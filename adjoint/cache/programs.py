"""Finds the machine code for a typed program that has yet to be differentiated, and the objects to link it with."""

from __future__ import annotations

import json
from typing import Any

from adjoint.cache import store
from adjoint.cache.compiler import key_for
from adjoint.cache.description import Description
from adjoint.cache.objects import Uncacheable, decode, encode

# An object file, and the Python object that each of its external symbols stands for.
Image = tuple[bytes, dict[str, Any]]


class Slot:
    """The place in the cache for what `inputs` compile to. It must be made before any pass changes them."""

    def __init__(self, *inputs: Any) -> None:
        self._key: str | None = None
        try:
            self._description = Description(*inputs)
        except Uncacheable:
            return
        self._key = key_for("program", ascii(self._description.words))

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
