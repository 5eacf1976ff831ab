"""What every layer shares: the model protocol, statuses, random streams and errors."""
