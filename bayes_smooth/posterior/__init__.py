"""The coefficients' distribution: at one λ, or with λ integrated out by quadrature or by sampling."""
