-- DuckDB makes each table from these views. Draw k of row i depends on nothing but the seed.
CREATE MACRO bits(i, k) AS hash(i::BIGINT * 256 + k + ({seed}::BIGINT << 44));
CREATE MACRO chance(i, k) AS (bits(i, k) >> 11)::DOUBLE * 2 ** -53;
CREATE MACRO pick(i, k, n) AS (bits(i, k) % n::UBIGINT)::BIGINT;
-- Value v comes about 1 / v as often as the first.
CREATE MACRO zipf(i, k, n) AS floor(n ** chance(i, k))::BIGINT - 1;
CREATE MACRO syllable(n) AS substr('bakeliromusetavonudigaferihopulazemixotuwajenocyqe', (n % 25) * 2 + 1, 2);
CREATE MACRO word(n) AS syllable(n) || syllable(n // 25) || CASE WHEN n < 625 THEN '' ELSE syllable(n // 625) END;
CREATE MACRO capital(s) AS upper(s[1]) || s[2:];
CREATE MACRO user_of(n) AS (bits(n, 0) >> 2)::BIGINT;
CREATE MACRO money(i, k, most) AS (pick(i, k, most * 100) * 0.01)::DECIMAL(12,2);
CREATE MACRO first_day() AS DATE '2026-01-01';

CREATE TABLE site AS SELECT i AS page_id, zipf(i, 1, 5000) AS site_id,
    'https://www.' || word(zipf(i, 1, 5000)) || '.example/' || word(zipf(i, 2, 300)) || '/'
        || word(zipf(i, 3, 15000)) || '-' || word(zipf(i, 4, 15000)) || '-' || i || '.html' AS page,
    capital(word(zipf(i, 3, 15000))) || ' ' || word(zipf(i, 4, 15000)) || ' ' || word(zipf(i, 5, 15000))
        || CASE WHEN pick(i, 6, 20) = 0 THEN ' café ' ELSE ' ' END || word(pick(i, 7, 15000)) || ' - '
        || capital(word(zipf(i, 1, 5000))) AS heading
FROM range({pages}) AS t(i);

CREATE VIEW pages AS SELECT page_id, page, word(zipf(page_id, 8, 200)) AS topic, pick(page_id, 9, 3000) AS words FROM site;

CREATE VIEW visitors AS SELECT user_of(i), word(pick(i, 10, 15000)) || '.' || i || '@' || word(zipf(i, 11, 500)) || '.example',
    first_day() - pick(i, 12, 2000)::INTEGER, word(zipf(i, 13, 12)), money(i, 14, 5000)
FROM range({visitors}) AS t(i);

-- A session is about five hits of one visitor. A tenth of the sessions are a few robots'.
CREATE MACRO visitor_of(s) AS CASE WHEN pick(s, 15, 10) = 0 THEN zipf(s, 16, 20) ELSE pick(s, 16, {visitors} * 11 // 10) END;

CREATE VIEW purchases AS SELECT i, CASE WHEN pick(i, 17, 4) > 0 THEN user_of(pick(i, 18, {visitors})) END,
    pick(i, 19, {hits} // 4), pick(i, 20, {hits} * 5 // 4), first_day() + pick(i, 21, 90)::INTEGER, money(i, 22, 900)
FROM range({purchases}) AS t(i);

CREATE VIEW hits AS WITH drawn AS (
    SELECT i, s, visitor_of(s) AS v,
        first_day()::TIMESTAMP + to_seconds(pick(s, 23, 90 * 86400 - 1800) + pick(i, 24, 1800)) AS moment,
        CASE WHEN pick(i, 25, 2) = 0 THEN zipf(i, 26, {pages}) ELSE pick(i, 26, {pages}) END AS page_id
    FROM (SELECT i, pick(i, 27, {hits} // 5) AS s FROM range({hits}) AS t(i))
)
SELECT i, user_of(v), s, moment, moment::DATE, site_id, page,
    page || CASE WHEN pick(i, 28, 5) > 0 THEN '?ref=' || word(zipf(i, 29, 600)) || '&id=' || lower(hex(bits(i, 30) >> 20)) ELSE '' END,
    heading,
    CASE WHEN pick(i, 31, 10) > 3 THEN 'https://' || word(zipf(i, 32, 15000)) || '.example/' || word(zipf(i, 33, 15000))
        || '?from=' || zipf(i, 34, 100000) END,
    CASE WHEN pick(i, 35, 100) < 15 THEN word(zipf(i, 36, 15000)) || ' ' || word(zipf(i, 37, 3000)) END,
    'Mozilla/5.0 (' || capital(word(zipf(v, 38, 8))) || ' ' || zipf(v, 39, 15) || '.0) Engine/537.36 (KHTML, like Gecko) '
        || capital(word(zipf(v, 40, 10) + 30)) || '/' || (140 - zipf(v, 41, 40)) || '.0',
    (1 + pick(v, 42, 220)) || '.' || pick(v, 43, 256) || '.' || pick(v, 44, 256) || '.' || pick(s, 45, 4),
    upper(syllable(zipf(v, 46, 26))), zipf(v, 47, 3000),
    CASE WHEN pick(v, 48, 5) > 0 THEN capital(word(zipf(v, 49, 15000))) END,
    capital(word(zipf(v, 40, 10) + 30)), ['phone', 'phone', 'desktop', 'tablet'][1 + pick(v, 50, 4)],
    320 + 16 * zipf(v, 51, 140), [200, 304, 301, 404, 302, 500, 503][1 + least(zipf(i, 52, 8), zipf(i, 53, 8))],
    pick(i, 54, 2000000), zipf(i, 55, 600000), chance(i, 56) * 8, money(i, 57, 1000),
    CASE WHEN pick(i, 58, 20) = 0 THEN money(i, 59, 500) END,
    CASE WHEN pick(i, 60, 10) < 3 THEN zipf(i, 61, 2000) END,
    CASE WHEN pick(i, 62, 10) = 0 THEN user_of(v) END,
    money(i, 63, 100000)::VARCHAR, (first_day() - pick(i, 64, 9000)::INTEGER)::VARCHAR,
    {counters}
FROM drawn JOIN site USING (page_id);
