description: |
  Place 26 circles in the unit square so that the sum of their radii is as large as possible.
  The function pack() takes no arguments and returns 26 triples (x, y, radius).
  Every radius must be positive. Circles may touch each other and the sides, but may not overlap
  or cross a side by any amount: the check is exact, so leave a margin for rounding errors.
  The best published packing scores 2.635983. Use only Python's standard library.
