"""Arrays, blocks of rows, threads and progress bars. Nothing here knows of a model."""
