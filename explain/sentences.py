from .attribution import explain_document  # noqa # MOVED
