"""The page that shows a run: served while the run goes on, or written as one file."""
