SELECT action FROM freshet.refresh('sales_by_town');
SELECT * FROM sales_by_town ORDER BY town;
SELECT server, rows_received FROM freshet.shards WHERE name = 'sales_by_town'::regclass ORDER BY server;
