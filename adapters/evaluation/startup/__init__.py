"""On the import path of evaluations whose candidate has several files."""
