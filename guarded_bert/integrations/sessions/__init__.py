"""Graph mode: sessions, Estimator and init_from_checkpoint."""
