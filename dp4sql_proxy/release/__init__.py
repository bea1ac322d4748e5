"""The only path from plan to answer: replay, premises, charge, measure, noise."""
