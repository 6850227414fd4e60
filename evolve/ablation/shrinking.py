"""The search for a small subset of the changes that scores as well as all of them."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice

from germline.evolve.ablation.changes import Change
from germline.evolve.ablation.probes import Subset
from germline.evolve.journal import finish_all


class Shrinker:
    """Delta debugging that knows who made each change.

    `kept` is within the tolerance at every moment, so a budget may stop the search anywhere. Each
    probe is held against the winner, never against the last one, so small losses cannot add up.
    """

    def __init__(
        self,
        changes: Sequence[Change],
        loss_of: Callable[[Subset], Awaitable[float]],
        *,
        tolerance: float,
        at_once: int,
    ) -> None:
        self._changes = changes
        self._loss_of = loss_of
        self._tolerance = tolerance
        self._at_once = at_once
        self._everything = self.kept = frozenset(range(len(changes)))
        self._losses = {self._everything: 0.0}

    async def undo_each(self) -> None:
        """Probe the winner without each change in turn: first those that are kept."""
        order = sorted(self._everything, key=lambda index: (index not in self.kept, index))
        for batch in self._batches(self._everything - {index} for index in order):
            await self._measure(batch)

    async def shrink(self) -> None:
        idle = [n for n in self.kept if self._loss_without(n, self._everything) <= self._tolerance]
        await self._drop_first([self.kept, frozenset(idle)])
        size = len(self.kept) // 2
        while size > 1:
            await self._drop_each(self._chunks(size))
            size //= 2
        while await self._drop_each(self._chunks(1)) or await self._drop_first(self._knots()):
            pass

    def _chunks(self, size: int) -> list[Subset]:
        """Runs of changes that are not known to be needed, the least valuable first."""

        def suspicion(index: int) -> tuple[float, int, int]:
            change = self._changes[index]
            loss = self._loss_without(index, self._everything)
            return max(loss, self._tolerance), -len(change.added) - len(change.removed), index

        order = sorted(self.kept, key=suspicion)
        if size > 1:
            order = [n for n in order if not self._is_known_needed(n)]
        return [frozenset(order[at : at + size]) for at in range(0, len(order), size)]

    def _knots(self) -> Iterator[Subset]:
        """Groups that may be useless together although none of them can go alone.

        A renamed variable is one: undo the definition or a use, and the program breaks.
        """
        kept, whole_gain = self.kept, self._losses[frozenset()]
        fragile = [n for n in sorted(kept) if self._loss_without(n, kept) >= whole_gain]
        return chain(
            self._grouped(kept, lambda change: change.generation),
            self._grouped(kept, lambda change: change.path),
            self._grouped(fragile, lambda change: change.generation),
            [frozenset(fragile)],
            map(frozenset, combinations(fragile, 2)),
        )

    def _grouped(self, indexes: Iterable[int], key: Callable[[Change], Hashable]) -> list[Subset]:
        groups = defaultdict(set)
        for index in sorted(indexes):
            groups[key(self._changes[index])].add(index)
        return [*map(frozenset, groups.values())]

    async def _drop_each(self, groups: list[Subset]) -> bool:
        before = self.kept
        while dropped := await self._drop_first(groups):
            groups = groups[groups.index(dropped) + 1 :]
        return self.kept != before

    async def _drop_first(self, groups: Iterable[Subset]) -> Subset | None:
        """Drop the first group that can go. The choice is the same however many run at once."""
        for batch in self._batches(filter(None, groups)):
            try:
                await self._measure([self.kept - group for group in batch])
            finally:  # A probe that passed counts, even if its neighbour met the budget.
                dropped = next(filter(self._can_go, batch), None)
                self.kept -= dropped or frozenset()
            if dropped:
                return dropped
        return None

    def _can_go(self, group: Subset) -> bool:
        return self._losses.get(self.kept - group, math.inf) <= self._tolerance

    async def _measure(self, subsets: list[Subset]) -> None:
        async def measure(subset: Subset) -> None:
            self._losses[subset] = await self._loss_of(subset)

        await finish_all([measure(each) for each in subsets if each not in self._losses])

    def _batches(self, subsets: Iterable[Subset]) -> Iterator[list[Subset]]:
        rest = iter(subsets)
        while batch := [*islice(rest, self._at_once)]:
            yield batch

    def _loss_without(self, index: int, subset: Subset) -> float:
        return self._losses.get(subset - {index}, math.inf)

    def _is_known_needed(self, index: int) -> bool:
        return self._losses.get(self._everything - {index}, 0.0) > self._tolerance
