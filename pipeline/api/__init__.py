"""One function for each thing that a user can do.

Each checks its arguments, does the work and returns a typed result. Progress and warnings go to standard error, and no
result is printed. The functions that `tuitbert` exports are public, and the rest serve the command line.
"""
