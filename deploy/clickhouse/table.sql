-- One row for each click. It works on ClickHouse 18.16 and later.
--
-- An insert whose reply was lost is sent again. The copies have the same key, so they become one
-- row when parts merge, and at once for a query that says FINAL.
CREATE TABLE IF NOT EXISTS terse_clicks
(
    v        UInt8,
    id       UUID,
    time     DateTime('UTC'),
    ms       UInt16,
    domain   String,
    code     String,
    owner    String,
    tags     Array(String),
    referrer String,
    agent    String,
    bot      UInt8,
    browser  String,
    system   String,
    device   String,
    country  String,
    address  String
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (domain, code, time, id)
