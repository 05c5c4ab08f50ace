"""Each kind of term, with its columns and its penalty, and their layout in one vector of coefficients."""
