-- Whose view of which database this is, and when.
SELECT current_database() AS database, current_user AS role, statement_timestamp() AS now
