import os


def seeds(variable, usual):
    """Those that an environment variable names, as seeds and ranges such as ``7,100:200``."""
    for part in os.environ.get(variable, usual).split(","):
        yield from range(*map(int, part.split(":"))) if ":" in part else [int(part)]
