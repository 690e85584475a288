from .privacy import shareable_settings as disclosed  # noqa # MOVED
