"""The commands. Each imports torch only when it runs, so the rest answer quickly on a login node."""
