"""What every stage shares: its context, errors, safe writes and progress."""
