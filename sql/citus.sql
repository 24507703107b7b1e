-- Citus brings one value from a node for each command. So a node cuts a large answer into pages, and keeps all but the
-- first until its hub fetches them.
CREATE UNLOGGED TABLE freshet.pages (
    fragment regclass NOT NULL,
    answer text NOT NULL,                    -- a random name
    number bigint NOT NULL,
    rows text NOT NULL);
COMMENT ON TABLE freshet.pages IS 'Internal: the parts of answers that hubs of Citus have yet to fetch.';
-- pg_read_all_data must not get around the row security of a source.
ALTER TABLE freshet.pages ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION freshet.keep_page(key text, answer text, number bigint, rows text)
RETURNS boolean STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'keep_page_wrapper';
COMMENT ON FUNCTION freshet.keep_page IS 'Internal: true. Keeps a page of an answer to a hub of Citus.';

CREATE FUNCTION freshet.take_page(answer text)
RETURNS text STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'take_page_wrapper';
COMMENT ON FUNCTION freshet.take_page IS 'Internal: the next page of an answer to a hub of Citus, once.';
