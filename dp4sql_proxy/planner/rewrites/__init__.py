"""Other ways to write an operator that cannot be released well as it stands.

Each gives the same rows in the same columns, and the rules then judge it like any query. So a mistake here
could make an answer wrong, but could not make it leak.
"""
