"""Deterministic simulation: the real actors on virtual time, under faults that one seed picks.

`scenario` makes the cluster and `environment` changes it. Each scheduler `process` reaches it through
`faults`. The `checker` sees every binding and eviction, and judges them by `rules` of its own.
A run may have `teams`, whose queues the `team_checker` judges.
"""
