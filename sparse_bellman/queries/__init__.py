"""The layer that commands and batch jobs share: a source and settings in, a `QueryResult` out.

Only `adapters`, `context`, `description`, `greedy` and `trace` import NumPy at module level, so
that `--help` starts quickly and a batch worker can set its thread counts first.
"""
