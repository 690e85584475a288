"""The `predict` command, which may run for days or wait on a pipe."""
