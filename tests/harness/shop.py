"""The three orders that most tests start from."""

TABLES = """
    CREATE TABLE regions (region text PRIMARY KEY);
    CREATE TABLE orders (id int PRIMARY KEY, region text, amount int, note text)"""

ROWS = """
    INSERT INTO regions VALUES ('north'), ('south'), ('west');
    INSERT INTO orders VALUES (1, 'north', 10), (2, 'north', 20), (3, 'south', 30)"""

TOTALS = "SELECT region, count(*) AS n, sum(amount) AS total FROM orders GROUP BY region"


def add_order(db, number, region="west", amount=5):
    db.execute("INSERT INTO orders (id, region, amount) VALUES (%s, %s, %s)", [number, region, amount])
