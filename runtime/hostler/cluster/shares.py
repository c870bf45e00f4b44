"""A limit for each namespace, since a webhook that hangs mostly covers some namespaces only."""

from weakref import WeakValueDictionary

import anyio


class Shares:
    def __init__(self, size: int) -> None:
        self._size, self._in_use = size, WeakValueDictionary[str, anyio.Semaphore]()

    def of(self, namespace: str) -> anyio.Semaphore:
        if (share := self._in_use.get(namespace)) is None:
            share = self._in_use[namespace] = anyio.Semaphore(self._size, fast_acquire=True)
        return share
