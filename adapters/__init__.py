"""Everything that touches the outside: models, evaluation, task formats, the command line."""
