"""A cluster on one machine: hypervisors, a control plane and the autoscaler. Tests use it too."""
