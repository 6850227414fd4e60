"""The part of ShinkaEvolve that its evaluators use."""

from pkgutil import extend_path

# Modules that are not here, such as `shinka.llm`, come from the real package if it is installed.
__path__ = extend_path(__path__, __name__)
