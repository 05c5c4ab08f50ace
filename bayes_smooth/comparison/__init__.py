"""Methods side by side: their table, their errors in simulation, and tests between fits."""
