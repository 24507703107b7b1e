-- Customers move between retail and trade. A history keeps each move, and a fact gives each new order the
-- version of its customer that was in effect when it was placed. Orders from before the history have none.
\echo Declaring the customer history
\pset tuples_only on
\pset format unaligned

SELECT freshet.create_history('customer_history', 'customers',
    track_columns => '{country,is_trade}', target_lag => '1 second');

SELECT freshet.create_dynamic_table('fact_orders', $$
    SELECT o.order_id, o.ordered_at, c.version_sk AS customer_sk, c.is_trade AS was_trade
    FROM orders o
    JOIN customer_history c ON c.customer_id = o.customer_id
        AND c.valid_from <= o.ordered_at AND (c.valid_to IS NULL OR o.ordered_at < c.valid_to)
$$, target_lag => '1 second');
