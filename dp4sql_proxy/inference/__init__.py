"""How far a relation can differ between neighbours: facts, actions and sensitivity."""
