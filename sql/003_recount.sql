-- Format 3 has the tables of format 2. Its rules for a count log's first readings and for background differ, so the
-- derived tables must be recomputed.

UPDATE ledger SET stale_from_us = 0;
