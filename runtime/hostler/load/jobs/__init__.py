"""Replaying a trace of jobs, and the waits that come of it."""
