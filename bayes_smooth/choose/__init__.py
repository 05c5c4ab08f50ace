"""What the data decide besides λ: the size of each basis, the model for the noise, and sharp features."""
