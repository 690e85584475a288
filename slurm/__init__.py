"""Job descriptions to sbatch scripts; submitting, watching and cancelling them. Knows no stage."""
