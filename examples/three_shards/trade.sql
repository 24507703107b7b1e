UPDATE sales SET cents = cents + (random() * 500)::int WHERE id IN (SELECT id FROM sales ORDER BY random() LIMIT 300);
