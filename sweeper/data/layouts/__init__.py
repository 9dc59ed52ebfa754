"""What every reader of a data layout shares: listing files, labels, splits and notes."""
