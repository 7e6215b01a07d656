"""One small loop for each job, over the live state that they share."""
