"""From a workload to the reconciler of its kind."""

from hostler.objects import CronJob, DaemonSet, Deployment, Job, StatefulSet
from hostler.workloads import cron_jobs, daemon_sets, deployments, jobs, replica_sets, stateful_sets
from hostler.workloads.actions import NOTHING, Actions, Observed
from hostler.workloads.ownership import Workload


def reconcile(workload: Workload, seen: Observed) -> Actions:
    """The next step towards what the workload wants. It changes nothing."""
    if workload.metadata.deletion_timestamp:
        return NOTHING
    match workload:
        case Deployment():
            return deployments.reconcile(workload, seen)
        case StatefulSet():
            return stateful_sets.reconcile(workload, seen)
        case DaemonSet():
            return daemon_sets.reconcile(workload, seen)
        case Job():
            return jobs.reconcile(workload, seen)
        case CronJob():
            return cron_jobs.reconcile(workload, seen)
    return replica_sets.reconcile(workload, seen)
