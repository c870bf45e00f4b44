"""Configuration files: Hostler's TOML, and kube-scheduler's KubeSchedulerConfiguration."""

from hostler.framework.config.loading import load_config
from hostler.framework.config.model import Client, Config, LeaderElection

__all__ = ["Client", "Config", "LeaderElection", "load_config"]
