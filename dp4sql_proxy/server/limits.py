"""The server's limits. docs/clients.md states each of them; the policy sets a statement's run time."""

KIB, MIB = 1 << 10, 1 << 20

CONNECTIONS = 500
ANALYST_CONNECTIONS = 250
PENDING_LOGINS = 1000

LOGIN_MESSAGE_BYTES = 10_000
MESSAGE_BYTES = 4 * MIB
QUERY_BYTES = 1 * MIB
QUERY_TOKENS = 250_000
ROW_BYTES = 16 * MIB  # of a row that passes through the mirror

# For each analyst, over all their connections.
ANALYST_BYTES = 256 * MIB  # of prepared statements, portals and large messages
FREE_BYTES = 64 * KIB  # what is smaller and passes at once is never refused, so that CLOSE always works
ANALYST_QUERIES = 6  # running in the backing database; more wait their turn
RESERVED_QUERIES = 4  # of the engine's pool, kept for analysts who are running none

# For each connection.
PREPARED_STATEMENTS = 5000
PREPARED_BYTES = 16 * MIB
PORTALS = 5000  # cursors too

# A public result up to this size is read at once, which frees its connection and lets a cursor scroll.
SMALL_RESULT_ROWS = 10_000
SMALL_RESULT_CHARACTERS = 2 * MIB
# Larger ones that wait for the client to ask for more. Each holds one of the few backing connections.
OPEN_RESULTS = 8
ANALYST_OPEN_RESULTS = 4

LOGIN_SECONDS = 30
IDLE_IN_TRANSACTION_SECONDS = 1800  # also between the messages of a pipeline
UNREAD_SECONDS = 120  # for which a client may leave its results unread
OVERRUN_SECONDS = 5  # past the policy's time-out, before the connection is ended
DRAIN_SECONDS = 25  # for running statements to finish at shutdown
ANALYST_CHECK_SECONDS = 2  # until a removed analyst's connections end

FREE_LOGIN_FAILURES = 3
FIRST_LOGIN_DELAY_SECONDS = 0.25  # doubles with each further failure
MAX_LOGIN_DELAY_SECONDS = 8
LOGIN_FAILURE_MEMORY_SECONDS = 900
