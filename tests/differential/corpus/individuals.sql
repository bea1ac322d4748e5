-- every row
-- refused: 42501
SELECT * FROM customers;

-- one person's row
-- refused: 42501
SELECT age FROM customers WHERE email = 'user7@example.com';

-- the latest orders
-- refused: 42501
SELECT id, total FROM orders ORDER BY placed_at DESC LIMIT 10;

-- the best customers
-- refused: 42501
SELECT c.email, sum(o.total) AS spent FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.email ORDER BY spent DESC LIMIT 10;

-- a total for each customer
-- refused: 42501
SELECT customer_id, count(*) FROM analytics.events GROUP BY customer_id;

-- a total for each order
-- refused: 42501
SELECT order_id, sum(quantity) FROM order_items GROUP BY order_id;

-- totals for each customer, with the key left out
-- refused: 42501
SELECT count(*) FROM analytics.events GROUP BY customer_id;

-- a mailing list
-- refused: 42501
SELECT DISTINCT email FROM customers WHERE newsletter;

-- a mailing list in one value
-- refused: 42501
SELECT string_agg(email, ',') FROM customers;

-- private values in an array
-- refused: 42501
SELECT channel, array_agg(total) FROM orders GROUP BY channel;

-- private rows as JSON
-- refused: 0A000
SELECT json_agg(o) FROM orders o;

-- the last address in the alphabet
-- refused: 42501
SELECT max(email) FROM customers;

-- a count beside every row
-- refused: 42501
SELECT total, count(*) OVER () FROM orders;

-- one row for each private row
-- refused: 42501
SELECT 1 FROM orders WHERE total > 900;

-- each customer's latest order
-- refused: 42501
SELECT DISTINCT ON (customer_id) status, total FROM orders ORDER BY customer_id, placed_at DESC;

-- a private value in a scalar subquery
-- refused: 42501
SELECT (SELECT total FROM orders ORDER BY total DESC LIMIT 1) AS biggest;

-- private rows under a public heading
-- refused: 42501
SELECT name FROM countries UNION ALL SELECT email FROM customers;

-- who wrote each review
-- refused: 42501
SELECT id, stars, customer_id FROM reviews;

-- public columns filtered by a private one
-- refused: 42501
SELECT name FROM employees WHERE salary > 100000;

-- public columns ordered by a private one
-- refused: 42501
SELECT name FROM employees ORDER BY salary DESC LIMIT 3;

-- NOT IN, where one guest order would empty the result
-- refused: 42501
SELECT count(*) FROM customers WHERE id NOT IN (SELECT customer_id FROM orders);

-- pairs of customers, where one person changes the count without bound
-- refused: 42501
SELECT count(*) FROM customers a JOIN customers b ON a.city = b.city AND a.id < b.id;
