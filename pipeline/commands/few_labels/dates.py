from ....corpus.dates import record_dates as days_of  # noqa # MOVED
