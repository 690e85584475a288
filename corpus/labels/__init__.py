"""Labels in files: parsing cells, votes and spans into gold labels, validating them, and writing predictions back.

`parsing.py` and `validation.py` are the entry points. The readers import only `raw.py`, which needs no numpy.
"""
