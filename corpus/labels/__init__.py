"""Label parsing: from the cells, votes and spans that files hold to the labels that a task trains on.

`parsing.py` is the entry point. The readers import only `raw.py`, which needs no numpy.
"""
