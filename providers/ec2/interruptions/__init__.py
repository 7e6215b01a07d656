"""Spot warnings and maintenance notices, from EventBridge through SQS."""
