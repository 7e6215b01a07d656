"""`hotnode check`: what can be found by looking, and with `--launch`, by trying."""

from cloudprovider.preflight.checks import autoscaler_flags, cloud_config, findings
from cloudprovider.preflight.reports import Observer, Report, TrialError
from cloudprovider.preflight.trials import run_trials

__all__ = [
    "Observer",
    "Report",
    "TrialError",
    "autoscaler_flags",
    "cloud_config",
    "findings",
    "run_trials",
]
