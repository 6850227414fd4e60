"""Stand-ins for the packages that the peers' evaluators import.

This folder is on the import path of evaluation processes only. They run in the user's interpreter,
so the code here needs nothing but the standard library of Python 3.9.
"""
