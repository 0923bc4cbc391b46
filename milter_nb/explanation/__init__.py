"""Why a message scores as it does: by its clues, and by the lessons that taught those."""
