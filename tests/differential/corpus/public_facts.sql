-- the rows of a public table
SELECT * FROM products ORDER BY id;

-- a public join with text functions
SELECT format('%s (%s)', p.name, g.name) AS label, md5(p.name), regexp_replace(p.name, '\d+', '#') FROM products p JOIN categories g ON g.id = p.category_id ORDER BY p.id LIMIT 7;

-- public aggregates that have no private counterpart
SELECT category_id, min(price), max(launched_on), string_agg(name, ', ' ORDER BY name), array_agg(id ORDER BY id), mode() WITHIN GROUP (ORDER BY active) FROM products GROUP BY 1 ORDER BY 1;

-- a recursive walk of a public tree
WITH RECURSIVE tree AS (SELECT id, name AS path FROM categories WHERE parent_id IS NULL UNION ALL SELECT c.id, path || ' > ' || c.name FROM categories c JOIN tree t ON t.id = c.parent_id)
SELECT * FROM tree ORDER BY path;

-- unnesting a public array
SELECT tag, count(*) FROM products, unnest(tags) AS tag GROUP BY tag ORDER BY tag;

-- a window over public rows
SELECT name, price, percent_rank() OVER (PARTITION BY category_id ORDER BY price) FROM products ORDER BY name;

-- public rows as JSON
SELECT jsonb_build_object('code', code, 'name', name, 'eu', eu) FROM countries ORDER BY code;

-- TABLE
TABLE countries;

-- no table at all
SELECT 1 + 1 AS two, date '2024-02-28' + 2, upper('ß');

-- the public columns of a REP table
SELECT id, product_id, stars, written_on FROM reviews ORDER BY written_on DESC, id LIMIT 20;

-- exact ratings from a REP table
SELECT p.name, avg(r.stars), count(*), max(r.written_on) FROM reviews r JOIN products p ON p.id = r.product_id GROUP BY 1 HAVING count(*) >= 12 ORDER BY 2 DESC, 1;

-- a window over the public columns of a REP table
SELECT name, department, rank() OVER (PARTITION BY department ORDER BY hired_on) AS seniority FROM employees ORDER BY id;

-- the size of a REP table
SELECT count(*) FROM employees;

-- a private column of a REP table as the group
SELECT would_rebuy, count(*), avg(stars) FROM reviews GROUP BY 1 ORDER BY 1;

-- a private column of a REP table as the filter
SELECT stars, count(*) FROM reviews WHERE would_rebuy GROUP BY stars ORDER BY stars;

-- ratings by the author's tier
SELECT c."Tier", avg(r.stars) FROM reviews r JOIN customers c ON c.id = r.customer_id GROUP BY 1;

-- how many customers review
SELECT count(DISTINCT customer_id) FROM reviews;

-- reviews by people who bought the product
SELECT count(*) FROM reviews r WHERE EXISTS (SELECT 1 FROM orders o JOIN order_items i ON i.order_id = o.id WHERE o.customer_id = r.customer_id AND i.product_id = r.product_id);

-- exact ratings beside noisy sales
SELECT product_id, rating, units FROM (SELECT product_id, avg(stars) AS rating FROM reviews GROUP BY 1) r
JOIN (SELECT product_id, sum(quantity) AS units FROM order_items GROUP BY 1) s USING (product_id) ORDER BY 1;

-- pay by department
SELECT department, count(*), sum(salary), avg(salary) FROM employees GROUP BY 1 ORDER BY 1;

-- pay bands
SELECT salary / 25000 AS band, count(*) FROM employees GROUP BY 1 ORDER BY 1;

-- pay by year of hiring
SELECT extract(year FROM hired_on) AS year, avg(salary), stddev(salary) FROM employees GROUP BY 1 ORDER BY 1;

-- two protections in one statement
SELECT (SELECT sum(total) FROM orders) / (SELECT sum(salary) FROM employees) AS revenue_per_pay;
