"""What every stage shares: its context and settings, errors, atomic writes, progress and the process group."""
