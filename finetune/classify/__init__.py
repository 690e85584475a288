"""The classify stage.

One training passes through `stage`, then `hold_out` or `cross_validation`, then `training`, which fits one of the
estimators in `methods`. A `track` does that once for each variant. The table of methods is at the end of `settings`.
"""
