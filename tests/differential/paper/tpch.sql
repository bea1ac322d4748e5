-- T1
SELECT l_returnflag, l_linestatus, count(*) FROM lineitem WHERE l_shipdate <= date '1998-09-02' GROUP BY 1, 2 ORDER BY 1, 2;

-- T4
SELECT o_orderpriority, count(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey
WHERE o_orderdate >= date '1993-07-01' AND o_orderdate < date '1993-10-01' AND l_commitdate < l_receiptdate GROUP BY 1 ORDER BY 1;

-- T13
SELECT c_count, count(*) AS custdist FROM (
    SELECT c_custkey, count(o_orderkey) AS c_count FROM customer LEFT JOIN orders ON c_custkey = o_custkey
    WHERE o_comment NOT LIKE '%special%requests%' GROUP BY c_custkey
) c_orders GROUP BY c_count ORDER BY custdist DESC, c_count DESC;

-- T16
SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS supplier_cnt FROM partsupp JOIN part ON p_partkey = ps_partkey
WHERE p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%' AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)
GROUP BY 1, 2, 3 ORDER BY supplier_cnt DESC, 1, 2, 3;
