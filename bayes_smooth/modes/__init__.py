"""The mixed model, and its penalized fit at the best λ."""
