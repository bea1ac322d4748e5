"""The curator's tools: drafting, checking and evaluating a policy. They read private data, so the server
never imports them."""
