"""Making plans real, and telling pods why they wait."""
