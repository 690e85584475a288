from .upload import COMMIT_TITLE as TITLE  # noqa # MOVED
