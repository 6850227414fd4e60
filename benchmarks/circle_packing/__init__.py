"""Pack 26 circles into the unit square, maximising the sum of their radii."""
