"""What must hold, judged from outside the provider."""
