"""How much input is accepted. Each limit is above what real clusters bring, and docs/input.md lists them."""

MAX_FILE_BYTES = 4 << 30
MAX_YAML_DEPTH = 100
MAX_ALIASED_VALUES = 5_000_000
MAX_MADE_OBJECTS = 500_000
MAX_AMOUNT = 2**63 - 1
"""In scheduling units: milli-CPUs, bytes or counts."""
