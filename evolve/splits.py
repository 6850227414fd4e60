"""Dividing a benchmark's tasks into train, dev and test."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator

from germline.evolve.errors import SetupError
from germline.evolve.schema import Settings

Split = Literal["train", "dev", "test"]

DEFAULT_SIZES: dict[Split, int] = {"train": 200, "dev": 150, "test": 150}
"""The proportions of the splits that are given no size, and their most without a `limit`."""


def _count_or_fraction(size: object) -> object:
    if size is None or (type(size) is int and size >= 0):
        return size
    if type(size) is float and 0 <= size < 1:
        return size
    raise ValueError(f"{size!r} is neither a whole number of tasks nor a fraction below 1")


Size = Annotated[int | float | None, BeforeValidator(_count_or_fraction)]


class Splits(Settings):
    """Each split's size, as a count or a fraction of all tasks. Those left out share the rest."""

    train: Size = None
    dev: Size = None
    test: Size = None

    def counts(self, total: int) -> dict[Split, int]:
        """The sizes that were given, in tasks."""
        given = {name: size for name in DEFAULT_SIZES if (size := getattr(self, name)) is not None}
        fractions = {name: size for name, size in given.items() if 0 < size < 1}
        counts = {name: int(size) for name, size in given.items() if name not in fractions}
        return counts | _apportion(round(total * sum(fractions.values())), fractions)


def divide(
    declared: Mapping[str, Split | None], splits: Splits, *, seed: int, limit: int | None
) -> dict[Split, list[str]]:
    """Divide task ids, which `declared` maps to the split that the data gives them, if any.

    The result does not depend on the order of the ids, and `limit` moves none to another split.
    """
    order = sorted(declared, key=lambda id_: hashlib.sha256(f"{seed}/{id_}".encode()).digest())
    counts = splits.counts(len(order))
    if len(set(declared.values()) - {None}) > 1:
        parts = _follow(order, declared, counts)
    else:
        parts = _draw(order, counts, capped=limit is None)
    sizes = {name: len(ids) for name, ids in parts.items() if ids}
    if limit is not None and limit < sum(sizes.values()):
        kept = _apportion(limit, sizes)
        parts = {name: ids[: kept.get(name, 0)] for name, ids in parts.items()}
    for name, ids in parts.items():
        if not ids and getattr(splits, name) != 0:
            used = sum(map(len, parts.values()))
            raise SetupError(
                f"no task is left for {name}, with {used:,} of {len(order):,} in use; "
                "add tasks, or change `splits` or `limit`"
            )
    return parts


def _draw(order: list[str], counts: dict[Split, int], *, capped: bool) -> dict[Split, list[str]]:
    spare = len(order) - sum(counts.values())
    if spare < 0:
        raise SetupError(
            f"`splits` asks for {sum(counts.values()):,} tasks, but there are {len(order):,}"
        )
    unsized = {name: size for name, size in DEFAULT_SIZES.items() if name not in counts}
    sizes = counts | _apportion(spare, unsized)
    # Test and train start from opposite ends, so that resizing keeps them apart.
    parts: dict[Split, list[str]] = {
        "train": order[::-1][: sizes["train"]],
        "dev": order[sizes["test"] :][: sizes["dev"]],
        "test": order[: sizes["test"]],
    }
    return {name: ids[: unsized.get(name) if capped else None] for name, ids in parts.items()}


def _follow(
    order: list[str], declared: Mapping[str, Split | None], counts: dict[Split, int]
) -> dict[Split, list[str]]:
    """Keep the data's own splits. One that it lacks takes a third of train, or else of dev."""
    parts = {name: [id_ for id_ in order if declared[id_] == name] for name in DEFAULT_SIZES}
    donor = parts["train"] or parts["dev"]
    for name in [name for name, ids in parts.items() if not ids]:
        size = min(counts.get(name, max(1, len(donor) // 3)), len(donor))
        parts[name] = [donor.pop() for _ in range(size)]
    for name, count in counts.items():
        if count > len(parts[name]):
            raise SetupError(
                f"`splits` asks for {count:,} {name} tasks, but the data has {len(parts[name]):,}"
            )
    return {name: ids[: counts.get(name)] for name, ids in parts.items()}


def _apportion(total: int, weights: Mapping[Split, float]) -> dict[Split, int]:
    """Share `total` by weight in whole numbers, leaving none empty if there is enough."""
    whole = sum(weights.values())
    quotas = {name: total * weight / whole for name, weight in weights.items()}
    shares = {name: int(quota) for name, quota in quotas.items()}
    by_remainder = sorted(shares, key=lambda name: shares[name] - quotas[name])
    for name in by_remainder[: total - sum(shares.values())]:
        shares[name] += 1
    for name in shares:
        largest = max(shares, key=shares.__getitem__)
        if shares[name] == 0 and shares[largest] > 1:
            shares[name], shares[largest] = 1, shares[largest] - 1
    return shares
