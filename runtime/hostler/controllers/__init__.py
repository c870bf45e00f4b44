"""What a cluster does besides scheduling: workloads, claims, budgets, and pods that start and end."""

from hostler.controllers.running import Controllers, run_controllers, run_stateful_sets
from hostler.controllers.settling import settle

__all__ = ["Controllers", "run_controllers", "run_stateful_sets", "settle"]
