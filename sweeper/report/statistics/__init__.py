"""The intervals and bias corrections behind a report's figures."""
