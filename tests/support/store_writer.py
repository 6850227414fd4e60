"""A process that writes to a store until it is killed: store_writer.py RUN [CANDIDATES].

It prints a generation once that candidate, its records, its note and its branch have all returned.
"""

import itertools
import os
import sys

from germline.store import Store, StoreError, packer, writer


def add_candidate(store):
    parent = store.get(store.latest_generation)
    with parent.check_out() as directory:
        with open(directory / "a.txt", "r+") as file:  # In place, so a full disk meets the store.
            file.write(os.urandom(200).hex())
        child = parent.commit(directory)
    key = f"{child.generation:06d}"
    store.records.write([("first", key, child.commit_id), ("second", key, child.commit_id)])
    store.record(child, {"score": child.generation})
    store.population[f"slot/{child.generation % 3}"] = child
    store.best = child
    return child


if __name__ == "__main__":
    # So that a short life passes through flushing, indexing and packing.
    writer._FLUSH_SECONDS, writer._INDEX_EVERY_BATCHES = 0.02, 1
    packer._MAX_PACKS = packer._MAX_LOOSE_TAGS = 4
    try:
        with Store.open(sys.argv[1]) as store:
            for _ in range(int(sys.argv[2])) if sys.argv[2:] else itertools.count():
                os.write(1, b"%d\n" % add_candidate(store).generation)
    except StoreError as error:
        sys.exit(str(error))
