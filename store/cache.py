"""What a search has used lately, and so is likely to use again."""

_OVERHEAD_BYTES = 400


class Recent[T]:
    """Values by id, in two halves of `limit` bytes. A full half takes the older one's place."""

    def __init__(self, limit: int) -> None:
        self._limit, self._bytes = limit, 0
        self._newer: dict[str, tuple[T, int]] = {}
        self._older: dict[str, tuple[T, int]] = {}

    def get(self, oid: str) -> T | None:
        if found := self._newer.get(oid):
            return found[0]
        found = self._older.get(oid)
        return self.put(oid, *found) if found else None

    def put(self, oid: str, value: T, size: int) -> T:
        if self._bytes > self._limit:
            self._older, self._newer, self._bytes = self._newer, {}, 0
        self._newer[oid] = value, size
        self._bytes += size + _OVERHEAD_BYTES
        return value
