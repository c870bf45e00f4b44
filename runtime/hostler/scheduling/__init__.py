"""The scheduler's state and rules, without I/O.

A pod waits in the `queue`, is given a node by the `placer`, and is assumed by the `modeler` until the cluster
confirms it. The cluster's news reach the snapshot as `updates`, which wake parked pods.
"""
