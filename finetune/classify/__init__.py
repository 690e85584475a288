"""The classify stage.

One training passes through `stage`, then `validation` or `cross_validation`, then `training`, which fits one of the
estimators in `methods`. The table of methods is at the end of `settings`.
"""
