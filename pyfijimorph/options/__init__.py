"""The options of each job. This package imports no heavy library, so that `--help` is instant."""
