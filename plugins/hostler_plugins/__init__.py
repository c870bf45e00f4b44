"""The built-in plugins. They use only the public API, so any of them can be copied as a start."""
