"""What is known about a curve: its distribution at points, bands, peaks and crossings."""
