"""Why here, or why nowhere? Verdicts and scores, blockers in real terms, and remedies that were tried."""

from hostler.planning.explain.judging import explain, explain_pod
from hostler.planning.explain.report import Explanation

__all__ = ["Explanation", "explain", "explain_pod"]
