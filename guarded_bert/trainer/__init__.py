"""BERT pretraining: the model, the optimizer and the loops."""
