"""Keeps machine code, with the objects that it needs, under a description of what it was compiled from."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from adjoint.cache import store
from adjoint.cache.objects import Uncacheable, decode, encode
from adjoint.support.fingerprint import key_for, subkey

# A program's object files, and what goes with them: above all, what their external symbols stand for.
Image = tuple[Sequence[bytes], tuple[Any, ...]]


class Description(Protocol):
    """`words` are equal for things that compile alike, and then so is the meaning of each place in `constants`."""

    words: list[Any]
    constants: list[Any]
    # The place of each object in `constants`, by its identity; and of each file, by its path.
    places: dict[int | str, int]


class Slot:
    """The place in the cache for what `inputs` compile to, if they can be described. Make it before they change.

    It has room for any number of variants, by their names.
    """

    def __init__(self, describe: Callable[..., Description], *inputs: Any) -> None:
        self._key: str | None = None
        try:
            self._description = describe(*inputs)
        except (Uncacheable, RecursionError):
            return
        self._key = key_for(describe.__name__, ascii(self._description.words))

    def _key_of(self, variant: str) -> str | None:
        return self._key and subkey(self._key, variant)

    def load(self, variant: str = "") -> Image | None:
        if (key := self._key_of(variant)) is None or (payload := store.read(key)) is None:
            return None
        head, _, code = payload.partition(b"\n")
        ends, data = json.loads(head)
        try:
            return [code[a:b] for a, b in itertools.pairwise([0, *ends])], decode(data, self._description.constants)
        except (Uncacheable, ImportError, AttributeError):
            return None

    def save(self, image: Image, variant: str = "") -> None:
        # Passes are imported on first use, so the files must be those of the key even now.
        if (key := self._key_of(variant)) is None or key_for() is None:
            return
        codes, things = image
        try:
            head = [*itertools.accumulate(map(len, codes))], encode(things, self._description.places)
        except (Uncacheable, RecursionError):
            return
        code = b"".join(codes)
        payload = json.dumps(head).encode() + b"\n" + code
        # The key does not say where the files are, so the entry must not.
        files = [file for file in self._description.places if isinstance(file, str)]
        if not any(os.fsencode(file) in code or json.dumps(file)[1:-1].encode() in payload for file in files):
            store.write(key, payload)
