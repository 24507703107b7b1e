-- Fails unless the history ends in the customers as they are, and each order since its start has one version.
DO $$
BEGIN
    PERFORM freshet.refresh('fact_orders');
    IF EXISTS (SELECT FROM freshet.check_history('customer_history')) THEN
        RAISE EXCEPTION 'customer_history has faulty versions';
    END IF;
    IF EXISTS (
        WITH latest AS (SELECT customer_id, name, country, is_trade FROM customer_history WHERE is_current)
        (TABLE latest EXCEPT TABLE customers) UNION ALL (TABLE customers EXCEPT TABLE latest)
    ) THEN
        RAISE EXCEPTION 'the open versions of customer_history differ from customers';
    END IF;
    IF (SELECT count(*) FROM fact_orders)
        <> (SELECT count(*) FROM orders WHERE ordered_at >= (SELECT min(valid_from) FROM customer_history))
    THEN
        RAISE EXCEPTION 'fact_orders does not have one row for each new order';
    END IF;
END $$;

SELECT (SELECT count(*) FROM customer_history WHERE NOT is_current) AS "past versions",
       (SELECT count(*) FROM fact_orders) AS "new orders";

\echo Every new order has the version of its customer.
