-- Needs the psql variables east, south and west, each with the host of a shard.
CREATE EXTENSION freshet;
CREATE EXTENSION postgres_fdw;

CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'east', dbname 'postgres', batch_size '1000');
CREATE SERVER south FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'south', dbname 'postgres', batch_size '1000');
CREATE SERVER west FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'west', dbname 'postgres', batch_size '1000');
CREATE USER MAPPING FOR CURRENT_USER SERVER east OPTIONS (user 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER south OPTIONS (user 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER west OPTIONS (user 'postgres');

CREATE TABLE sales (id int, shop int, cents int) PARTITION BY HASH (id);
CREATE FOREIGN TABLE sales_east PARTITION OF sales FOR VALUES WITH (MODULUS 3, REMAINDER 0)
    SERVER east OPTIONS (table_name 'sales');
CREATE FOREIGN TABLE sales_south PARTITION OF sales FOR VALUES WITH (MODULUS 3, REMAINDER 1)
    SERVER south OPTIONS (table_name 'sales');
CREATE FOREIGN TABLE sales_west PARTITION OF sales FOR VALUES WITH (MODULUS 3, REMAINDER 2)
    SERVER west OPTIONS (table_name 'sales');
INSERT INTO sales SELECT n, n % 6, 100 + n % 977 FROM generate_series(1, 300000) n;

CREATE TABLE shops (shop int PRIMARY KEY, town text NOT NULL);
INSERT INTO shops VALUES (0, 'Oslo'), (1, 'Oslo'), (2, 'Lima'), (3, 'Lima'), (4, 'Pune'), (5, 'Pune');

-- From here on, nothing tells that the sales are on other servers.
SELECT freshet.create_dynamic_table('sales_by_town', $$
    SELECT town, count(*) AS sales, sum(cents) AS cents FROM sales JOIN shops USING (shop) GROUP BY town $$, 'manual');
SELECT freshet.create_dynamic_table('largest_sales', $$
    SELECT id, shop, cents FROM sales ORDER BY cents DESC, id LIMIT 3 $$, '1 second');
