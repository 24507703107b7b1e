-- The dashboard. Its queries are in the library, beside the page that they feed, and run with the caller's rights.

CREATE FUNCTION freshet.dashboard()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'dashboard_wrapper';
COMMENT ON FUNCTION freshet.dashboard IS
    'One HTML page with the state of all that the caller may see. It needs no other file or host.';

CREATE FUNCTION freshet.dashboard_part(request text)
RETURNS text STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'dashboard_part_wrapper';
COMMENT ON FUNCTION freshet.dashboard_part IS 'Internal: the live page that freshet-dashboard serves, or some of its data.';
