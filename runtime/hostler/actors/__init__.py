"""The actors: thin loops around the state in `hostler.scheduling`, under one supervisor.

Each state has one owner, and others reach it only by message. No ring of waits can form: the queue never
waits on a send, and the snapshot and the binder keep receiving whatever else they are doing.
"""
