"""One page of HTML that stands alone."""
