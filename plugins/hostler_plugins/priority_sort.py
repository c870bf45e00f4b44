"""Orders the queue by priority. Pods of equal priority go in the order in which they were queued."""

from hostler import Plugin, PodInfo


class PrioritySort(Plugin):
    def sort_key(self, pod: PodInfo) -> int:
        return -pod.template.priority
