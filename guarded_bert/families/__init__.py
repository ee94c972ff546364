"""Data only: what BERT and its relatives call their features, variables, keys and flags."""
