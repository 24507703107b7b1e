-- A star schema of dynamic tables, and two reports on it, all kept within a second of the shop.
\echo Declaring the dynamic tables
\pset tuples_only on
\pset format unaligned

CREATE EXTENSION freshet;

SELECT freshet.create_dynamic_table('dim_customer', $$
    SELECT customer_id, name, country, CASE WHEN is_trade THEN 'trade' ELSE 'retail' END AS segment
    FROM customers
$$, target_lag => '1 second');

SELECT freshet.create_dynamic_table('dim_book', $$
    SELECT book_id, title, initcap(genre) AS genre, list_price
    FROM books
$$, target_lag => '1 second');

SELECT freshet.create_dynamic_table('fact_sales', $$
    SELECT order_id, l.line_number, o.customer_id, l.book_id, o.ordered_at::date AS order_date,
           l.quantity, l.quantity * l.price AS amount
    FROM order_lines l JOIN orders o USING (order_id)
    WHERE o.status <> 'cancelled'
$$, target_lag => '1 second');

SELECT freshet.create_dynamic_table('sales_by_genre', $$
    SELECT b.genre, sum(f.quantity) AS copies, sum(f.amount) AS revenue
    FROM fact_sales f JOIN dim_book b USING (book_id)
    GROUP BY b.genre
$$, target_lag => '1 second');

SELECT freshet.create_dynamic_table('monthly_sales', $$
    SELECT date_trunc('month', f.order_date)::date AS month, c.country, c.segment, b.genre,
           count(*) AS lines, sum(f.amount) AS revenue, round(avg(f.amount), 2) AS average_line
    FROM fact_sales f JOIN dim_customer c USING (customer_id) JOIN dim_book b USING (book_id)
    GROUP BY 1, 2, 3, 4
$$, target_lag => '1 second');
