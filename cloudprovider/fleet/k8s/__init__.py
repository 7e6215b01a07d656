"""The few facts about Kubernetes objects that the rules need."""
