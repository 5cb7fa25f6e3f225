"""How coarsely to store each column."""
