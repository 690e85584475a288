from .attribution import explain_text  # noqa # MOVED
