"""A cluster on one machine: hypervisors, a control plane and the autoscaler. The tests use it too."""
