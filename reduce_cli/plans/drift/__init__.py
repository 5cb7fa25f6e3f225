"""Tells whether a plan still suits a table. A site fits no model, so only the values themselves can."""
