CREATE EXTENSION freshet;
CREATE TABLE sales (id int PRIMARY KEY, shop int NOT NULL, cents int NOT NULL);
