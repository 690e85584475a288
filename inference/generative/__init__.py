"""Language models that score a continuation, or write one."""
