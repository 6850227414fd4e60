"""The program that evolves. Only the lines between the markers may change."""


# EVOLVE-BLOCK-START
def approximate(x: float) -> float:
    hump = x * (3.0 - x)
    return 0.3 * hump + 0.02 * hump * hump


# EVOLVE-BLOCK-END
