CREATE MULTISET TABLE hits (
    hit_id BIGINT NOT NULL,
    user_id BIGINT NOT NULL,
    session_id BIGINT NOT NULL,
    event_time TIMESTAMP NOT NULL,
    event_date DATE NOT NULL,
    site_id INTEGER NOT NULL,
    page VARCHAR(200) NOT NULL,
    url VARCHAR(400) NOT NULL,
    heading VARCHAR(200) NOT NULL,
    referer VARCHAR(400),
    search_phrase VARCHAR(100),
    user_agent VARCHAR(200) NOT NULL,
    ip VARCHAR(15) NOT NULL,
    country VARCHAR(2) NOT NULL,
    region_id INTEGER NOT NULL,
    city VARCHAR(40),
    browser VARCHAR(20) NOT NULL,
    device VARCHAR(10) NOT NULL,
    screen_width SMALLINT NOT NULL,
    status SMALLINT NOT NULL,
    bytes_sent INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    load_seconds DOUBLE PRECISION NOT NULL,
    price DECIMAL(12,2) NOT NULL,
    revenue DECIMAL(12,2),
    campaign_id INTEGER,
    buyer_id BIGINT,
    amount_text VARCHAR(20) NOT NULL,
    date_text VARCHAR(10) NOT NULL,
    {counters}
) UNIQUE PRIMARY INDEX (hit_id);

CREATE MULTISET TABLE visitors (
    user_id BIGINT NOT NULL,
    email VARCHAR(80) NOT NULL,
    signup_date DATE NOT NULL,
    segment VARCHAR(20) NOT NULL,
    credit DECIMAL(12,2) NOT NULL
) UNIQUE PRIMARY INDEX (user_id);

CREATE MULTISET TABLE pages (
    page_id INTEGER NOT NULL,
    page VARCHAR(200) NOT NULL,
    topic VARCHAR(20) NOT NULL,
    words INTEGER NOT NULL
) UNIQUE PRIMARY INDEX (page_id);

CREATE MULTISET TABLE purchases (
    purchase_id BIGINT NOT NULL,
    user_id BIGINT,
    session_id BIGINT NOT NULL,
    hit_id BIGINT NOT NULL,
    purchase_date DATE NOT NULL,
    total DECIMAL(12,2) NOT NULL
) UNIQUE PRIMARY INDEX (purchase_id);
