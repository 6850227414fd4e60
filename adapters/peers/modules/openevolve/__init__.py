"""The part of OpenEvolve that its evaluators use."""

from pkgutil import extend_path

# Modules that are not here come from the real package if it is installed.
__path__ = extend_path(__path__, __name__)
