-- The aggregates and functions by which a refresh keeps running values. src/totals/ describes totals.

CREATE FUNCTION freshet.add_totals(bytea, bytea)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_totals_wrapper';
COMMENT ON FUNCTION freshet.add_totals IS 'Internal: the totals of two sets of rows together.';

CREATE FUNCTION freshet.subtract_totals(bytea, bytea)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'subtract_totals_wrapper';
COMMENT ON FUNCTION freshet.subtract_totals IS 'Internal: totals without those of some of their rows.';

CREATE AGGREGATE freshet.sum_totals(bytea)
(SFUNC = freshet.add_totals, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.sum_totals(bytea) IS 'Internal: the totals of several sets of rows together.';

CREATE FUNCTION freshet.add_float(bytea, float8)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_float_wrapper';
COMMENT ON FUNCTION freshet.add_float IS 'Internal: the step of float_totals.';

CREATE AGGREGATE freshet.float_totals(float8)
(SFUNC = freshet.add_float, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.float_totals(float8) IS 'Internal: the totals for a sum of floats.';

CREATE FUNCTION freshet.add_square(bytea, float8)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_square_wrapper';
COMMENT ON FUNCTION freshet.add_square IS 'Internal: the step of square_totals.';

CREATE AGGREGATE freshet.square_totals(float8)
(SFUNC = freshet.add_square, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.square_totals(float8) IS 'Internal: the totals for a variance of floats.';

CREATE FUNCTION freshet.add_pair(bytea, point)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_pair_wrapper';
COMMENT ON FUNCTION freshet.add_pair IS 'Internal: the step of pair_totals.';

CREATE AGGREGATE freshet.pair_totals(point)
(SFUNC = freshet.add_pair, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.pair_totals(point) IS 'Internal: the totals for a regression.';

CREATE FUNCTION freshet.add_bits(bytea, bigint)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_bits_wrapper';
COMMENT ON FUNCTION freshet.add_bits IS 'Internal: the step of bit_totals.';

CREATE AGGREGATE freshet.bit_totals(bigint)
(SFUNC = freshet.add_bits, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.bit_totals(bigint) IS 'Internal: how many values have each bit.';

CREATE FUNCTION freshet.add_scale(bytea, integer)
RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'add_scale_wrapper';
COMMENT ON FUNCTION freshet.add_scale IS 'Internal: the step of scale_totals.';

CREATE AGGREGATE freshet.scale_totals(integer)
(SFUNC = freshet.add_scale, STYPE = bytea, INITCOND = '', COMBINEFUNC = freshet.add_totals, PARALLEL = SAFE);
COMMENT ON AGGREGATE freshet.scale_totals(integer) IS 'Internal: how many values have each scale.';

CREATE FUNCTION freshet.float_result(totals bytea, aggregate text)
RETURNS float8 IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'float_result_wrapper';
COMMENT ON FUNCTION freshet.float_result IS 'Internal: an aggregate of floats, from their totals.';

CREATE FUNCTION freshet.bit_result(totals bytea, aggregate text)
RETURNS bigint IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'bit_result_wrapper';
COMMENT ON FUNCTION freshet.bit_result IS 'Internal: bit_and, bit_or or bit_xor, from bit_totals.';

CREATE FUNCTION freshet.largest_scale(totals bytea)
RETURNS integer IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'largest_scale_wrapper';
COMMENT ON FUNCTION freshet.largest_scale IS 'Internal: the scale of a sum, from scale_totals.';

CREATE FUNCTION freshet.numeric_variance(n numeric, total numeric, squares numeric, divisor numeric)
RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
RETURN CASE WHEN divisor < 1 THEN NULL
            WHEN scale(total) IS NULL THEN 'NaN'
            WHEN n * squares = total * total THEN 0
            ELSE round(n * squares - total * total, 2 * scale(total)) / (n * divisor) END;
COMMENT ON FUNCTION freshet.numeric_variance IS 'Internal: a variance from running sums, with the scale of var_pop.';

-- The root first gets so many digits that rounding it a second time cannot change the last one.
CREATE FUNCTION freshet.numeric_deviation(variance numeric)
RETURNS numeric IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
RETURN CASE WHEN scale(variance) IS NULL THEN variance
            ELSE round(sqrt(round(variance, scale(variance) + length(variance::text) + 2)), scale(variance)) END;
COMMENT ON FUNCTION freshet.numeric_deviation IS 'Internal: the root of a variance, with the scale of stddev_pop.';
