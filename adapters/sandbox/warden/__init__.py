"""The process that confines, starts and ends one slot's jobs.

It runs in the user's interpreter, so it needs only the standard library of Python 3.9.
"""
