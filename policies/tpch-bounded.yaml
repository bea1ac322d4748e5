# TPC-H as in the DP4SQL paper, bounded: table sizes are public, and only the keys that others point at stay.
# Value sets are those of the TPC-H specification. Frequencies are the maxima at scale 1.
version: 1

tables:
  region:
    columns: [r_regionkey, r_name, r_comment]
  nation:
    columns: [n_nationkey, n_name, n_regionkey, n_comment]
  part:
    columns: [p_partkey, p_name, p_mfgr, p_brand, p_type, p_size, p_container, p_retailprice, p_comment]
  supplier:
    columns: [s_suppkey, s_name, s_address, s_nationkey, s_phone, s_acctbal, s_comment]
  partsupp:
    columns:
      ps_partkey: {}
      ps_suppkey: {}
      ps_availqty: {}
      ps_supplycost: {range: [1, 1000]}
      ps_comment: {}
    max_frequency: {ps_suppkey: 80, ps_partkey: 4}
  customer:
    columns:
      c_custkey: {}
      c_name: {}
      c_address: {}
      c_nationkey: {}
      c_phone: {}
      c_acctbal: {range: [-1000, 10000]}
      c_mktsegment: {values: [AUTOMOBILE, BUILDING, FURNITURE, HOUSEHOLD, MACHINERY]}
      c_comment: {}
  orders:
    columns:
      o_orderkey: {}
      o_custkey: {}
      o_orderstatus: {values: [F, O, P]}
      o_totalprice: {range: [0, 600000]}
      o_orderdate: {range: [1992-01-01, 1998-12-31]}
      o_orderpriority: {values: [1-URGENT, 2-HIGH, 3-MEDIUM, 4-NOT SPECIFIED, 5-LOW]}
      o_clerk: {}
      o_shippriority: {values: [0]}
      o_comment: {}
    max_frequency: {o_custkey: 41}
  lineitem:
    columns:
      l_orderkey: {}
      l_partkey: {}
      l_suppkey: {}
      l_linenumber: {range: [1, 7]}
      l_quantity: {range: [1, 50]}
      l_extendedprice: {range: [0, 105000]}
      l_discount: {range: [0, 0.10]}
      l_tax: {range: [0, 0.08]}
      l_returnflag: {values: [A, N, R]}
      l_linestatus: {values: [F, O]}
      l_shipdate: {range: [1992-01-01, 1998-12-31]}
      l_commitdate: {range: [1992-01-01, 1998-12-31]}
      l_receiptdate: {range: [1992-01-01, 1998-12-31]}
      l_shipinstruct: {values: [COLLECT COD, DELIVER IN PERSON, NONE, TAKE BACK RETURN]}
      l_shipmode: {values: [AIR, FOB, MAIL, RAIL, REG AIR, SHIP, TRUCK]}
      l_comment: {}
    max_frequency: {l_orderkey: 7, l_suppkey: 694, l_partkey: 57, "l_partkey, l_suppkey": 24}

public: [region, nation, part]

protect:
  customers:
    entity: customer
    budget: {epsilon: 100, delta: 1.0e-6}
    labels:
      customer: {REP: [c_name, c_address, c_nationkey, c_phone, c_acctbal, c_mktsegment, c_comment]}
      orders:
        REP: [o_custkey, o_orderstatus, o_totalprice, o_orderdate, o_orderpriority, o_clerk, o_shippriority,
              o_comment]
      lineitem:
        REP: [l_orderkey, l_partkey, l_suppkey, l_linenumber, l_quantity, l_extendedprice, l_discount, l_tax,
              l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode,
              l_comment]
  suppliers:
    entity: supplier
    budget: {epsilon: 100, delta: 1.0e-6}
    labels:
      supplier: {REP: [s_name, s_address, s_nationkey, s_phone, s_acctbal, s_comment]}
      partsupp: {REP: [ps_availqty, ps_supplycost, ps_comment]}
      lineitem:
        REP: [l_orderkey, l_partkey, l_suppkey, l_linenumber, l_quantity, l_extendedprice, l_discount, l_tax,
              l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode,
              l_comment]
