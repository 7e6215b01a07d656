"""The whole cluster on a virtual clock, around the real provider. See docs/simulation.md."""
