"""Every guess about how a file was saved: its dialect, its header, and the damage that an export did to its texts.

An option overrides each guess. Answer the next odd file with an option or a message, not with another guess.
"""
