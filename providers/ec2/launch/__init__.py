"""From a group's settings to a running instance."""
