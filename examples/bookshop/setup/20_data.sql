-- A year of made-up trade, at four lines to an order. `psql --set orders=1000` makes a smaller shop.
\if :{?orders}
\else
    \set orders 250000
\endif
\echo Loading :orders orders of four lines each

INSERT INTO customers (name, country, is_trade)
SELECT 'Customer ' || n,
       (ARRAY['Brazil', 'Canada', 'France', 'India', 'Japan', 'Kenya', 'Norway'])[1 + n % 7],
       n % 10 = 0
FROM generate_series(1, :orders / 5) n;

INSERT INTO books (title, genre, list_price)
SELECT 'Book ' || n,
       (ARRAY['biography', 'cookery', 'crime', 'history', 'poetry', 'science'])[1 + n % 6],
       4.99 + n % 35
FROM generate_series(1, :orders / 25) n;

INSERT INTO orders (customer_id, status, ordered_at)
SELECT 1 + floor(random() * (:orders / 5)),
       CASE WHEN n % 50 = 0 THEN 'cancelled' ELSE 'shipped' END,
       now() - interval '365 days' * (1 - n::float8 / :orders)
FROM generate_series(1, :orders) n;

-- Squaring the random number makes some books sell far better than others.
WITH picks AS (
    SELECT order_id, line_number, 1 + floor(random() ^ 2 * (:orders / 25))::int AS book_id
    FROM orders, generate_series(1, 4) line_number
)
INSERT INTO order_lines
SELECT order_id, line_number, book_id, 1 + floor(random() * 3), list_price
FROM picks JOIN books USING (book_id);

-- Checking the keys once is much quicker than checking them for each row of the load.
ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers;
ALTER TABLE order_lines ADD FOREIGN KEY (order_id) REFERENCES orders, ADD FOREIGN KEY (book_id) REFERENCES books;

VACUUM ANALYZE customers, books, orders, order_lines;
