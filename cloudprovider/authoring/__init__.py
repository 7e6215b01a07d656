"""Help with writing a config: `hotnode init` and `hotnode schema`."""
