-- revenue by the customer's tier
SELECT c."Tier", sum(o.total) FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1 ORDER BY 1;

-- revenue by a public name, two joins away
SELECT k.name, count(*), sum(o.total) FROM orders o JOIN customers c ON o.customer_id = c.id JOIN countries k ON c.country_code = k.code
GROUP BY k.name ORDER BY 3 DESC;

-- comma joins
SELECT g.name, sum(i.quantity * i.unit_price) AS revenue FROM order_items i, products p, categories g, orders o
WHERE i.product_id = p.id AND p.category_id = g.id AND o.id = i.order_id AND o.status = 'delivered' GROUP BY g.name ORDER BY revenue DESC;

-- USING
SELECT method, sum(quantity) FROM payments JOIN order_items USING (order_id) WHERE amount > 0 GROUP BY method;

-- a natural join of two subqueries
SELECT channel, count(*) FROM (SELECT id AS order_id, channel FROM orders) o NATURAL JOIN (SELECT order_id FROM payments) p GROUP BY 1;

-- best sellers, grouped by the product's key alone
SELECT p.id, p.name, p.price, sum(i.quantity) AS units FROM products p JOIN order_items i ON i.product_id = p.id GROUP BY p.id ORDER BY units DESC, p.id LIMIT 10;

-- two public dimensions
SELECT k.region, g.name AS category, sum(i.quantity)
FROM order_items i JOIN orders o ON o.id = i.order_id JOIN customers c ON c.id = o.customer_id JOIN countries k ON k.code = c.country_code
JOIN products p ON p.id = i.product_id JOIN categories g ON g.id = p.category_id GROUP BY 1, 2 ORDER BY 1, 2;

-- a public hierarchy
SELECT coalesce(parent.name, g.name) AS department, count(*) FROM order_items i JOIN products p ON p.id = i.product_id
JOIN categories g ON g.id = p.category_id LEFT JOIN categories parent ON parent.id = g.parent_id GROUP BY 1;

-- summing a public column over private rows
SELECT sum(p.weight * i.quantity) AS kilos, sum(p.price) AS list_prices FROM order_items i JOIN products p ON p.id = i.product_id WHERE p.active;

-- guests keep their orders in a left join
SELECT coalesce(c."Tier"::text, 'guest') AS tier, count(*), sum(o.total) FROM orders o LEFT JOIN customers c ON c.id = o.customer_id GROUP BY 1 ORDER BY 1;

-- customers keep their place in a left join
SELECT c."Tier", count(DISTINCT c.id) AS customers, count(o.id) AS orders FROM customers c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY 1;

-- a condition in ON is not a condition in WHERE
SELECT count(*), count(o.id) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.status = 'cancelled';

-- customers who never ordered, by an outer join
SELECT count(*) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE o.id IS NULL;

-- every product, sold or not
SELECT p.name, count(i.order_id) AS lines FROM products p LEFT JOIN order_items i ON i.product_id = p.id AND i.quantity = 5 GROUP BY p.name ORDER BY p.name;

-- a right join
SELECT k.name, count(c.id) FROM customers c RIGHT JOIN countries k ON k.code = c.country_code GROUP BY 1;

-- a full join
SELECT c.id IS NULL AS guest, o.id IS NULL AS idle, count(*) FROM customers c FULL JOIN orders o ON o.customer_id = c.id GROUP BY 1, 2;

-- a join across schemas
SELECT s.platform, c."Tier", count(*) FROM analytics."Sessions" s JOIN public.customers c ON c.id = s."customerId" GROUP BY 1, 2;

-- events by their session's source
SELECT s."utmSource", count(*) FILTER (WHERE e.event_type = 'purchase') AS purchases, count(DISTINCT s."sessionId") AS sessions
FROM analytics."Sessions" s JOIN analytics.events e ON e.session_id = s."sessionId" GROUP BY 1;

-- two children of one customer, joined by time
SELECT s.platform, count(DISTINCT o.id) FROM analytics."Sessions" s
JOIN orders o ON o.customer_id = s."customerId" AND o.placed_at BETWEEN s."startedAt" AND s."startedAt" + interval '7 days' GROUP BY 1;

-- a self-join within one customer
SELECT count(DISTINCT a.customer_id) FROM orders a JOIN orders b ON b.customer_id = a.customer_id AND b.placed_at > a.placed_at AND b.channel <> a.channel;

-- products bought together
SELECT a.product_id, b.product_id AS with_product, count(*) AS baskets FROM order_items a JOIN order_items b ON b.order_id = a.order_id AND a.product_id < b.product_id
GROUP BY 1, 2 ORDER BY baskets DESC, 1, 2 LIMIT 10;

-- a join to a VALUES list
SELECT f.label, sum(p.amount * f.fee) AS fees FROM payments p
JOIN (VALUES ('card', 'Cards', 0.02), ('paypal', 'Wallets', 0.035)) AS f (method, label, fee) ON f.method = p.method GROUP BY 1;

-- a join to bands by range
SELECT b.label, count(*) FROM orders o JOIN (VALUES ('small', 0, 100), ('medium', 100, 400), ('large', 400, 1001)) b (label, low, high)
ON o.total >= b.low AND o.total < b.high GROUP BY b.label;

-- a cross join to thresholds
SELECT t.at_least, count(*) FILTER (WHERE o.total >= t.at_least) FROM orders o CROSS JOIN (VALUES (100), (250), (500)) t (at_least) GROUP BY 1 ORDER BY 1;

-- LATERAL as a named expression
SELECT x.size, sum(x.net) FROM orders o, LATERAL (SELECT o.total * (1 - coalesce(o.discount, 0)) AS net, CASE WHEN o.total > 300 THEN 'big' ELSE 'small' END AS size) x GROUP BY 1;

-- LATERAL with an aggregate for each customer
SELECT c."Tier", avg(o.spent) FROM customers c CROSS JOIN LATERAL (SELECT coalesce(sum(total), 0) AS spent FROM orders WHERE customer_id = c.id) o GROUP BY 1;

-- LATERAL for each customer's latest order
SELECT latest.status, count(*) FROM customers c
LEFT JOIN LATERAL (SELECT status FROM orders o WHERE o.customer_id = c.id ORDER BY placed_at DESC LIMIT 1) latest ON true GROUP BY 1;

-- LATERAL for each public row
SELECT p.name, s.units FROM products p, LATERAL (SELECT sum(quantity) AS units FROM order_items WHERE product_id = p.id) s ORDER BY p.name;
