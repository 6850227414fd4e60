"""On the import path of jobs that Landlock confines alone."""
