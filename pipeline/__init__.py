"""Recipes, the plan, the artifact store, the runner and the command line."""
