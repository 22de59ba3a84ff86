-- totals
select count(*), sum(duration_ms), avg(load_seconds), min(event_date), max(price) from hits;

-- filter
select count(*), sum(price) from hits where status = 404 and screen_width > 800 and country in ('BA', 'LI', 'MU');

-- few_groups
select device, status, count(*), sum(price), avg(duration_ms) from hits group by 1, 2 order by 1, 2;

-- some_groups
select region_id, count(*) as n, sum(bytes_sent), max(duration_ms) from hits group by 1 order by n desc, 1 limit 10;

-- many_groups
select user_id, count(*) as n, sum(price) from hits group by 1 order by n desc, 1 limit 10;

-- all_groups
select session_id, bytes_sent, count(*) as n, sum(duration_ms) as ms from hits group by 1, 2 order by n desc, ms desc, 1, 2 limit 10;

-- group_by_time
select event_date, extract(hour from event_time) as h, count(*) as n from hits group by 1, 2 order by n desc, 1, 2 limit 10;

-- group_by_page
select page, count(*) as n from hits group by 1 order by n desc, 1 limit 10;

-- group_by_url
select url, count(*) as n from hits group by 1 order by n desc, 1 limit 10;

-- group_by_texts
select ip, browser, city, count(*) as n, avg(screen_width) from hits group by 1, 2, 3 order by n desc, 1, 2, 3 limit 10;

-- group_by_mixed
select user_id, search_phrase, count(*) as n from hits group by 1, 2 order by n desc, 1 limit 10;

-- text_extremes
select site_id, min(url), max(referer), count(*) as n from hits group by 1 order by n desc, 1 limit 10;

-- rollup
select country, browser, device, count(*) as n, sum(price) as p from hits group by rollup (country, browser, device) order by n desc, p limit 20;

-- statistics
select browser, stddev_samp(load_seconds), corr(bytes_sent, price), var_pop(duration_ms) from hits group by 1 order by 1;

-- distinct_number
select count(distinct user_id) from hits;

-- distinct_text
select count(distinct url) from hits;

-- distinct_several
select count(distinct session_id), count(distinct ip), count(distinct search_phrase), count(*) from hits;

-- distinct_in_groups
select region_id, count(distinct user_id) as n, sum(price) from hits group by 1 order by n desc, 1 limit 10;

-- null_heavy
select campaign_id, count(revenue) as n, sum(revenue), count(buyer_id) from hits group by 1 order by n desc, 1 limit 10;

-- many_columns
select {counter_sums} from hits;

-- union
select count(*) from (select user_id, event_date from hits union select user_id, purchase_date from purchases) as t;

-- intersect
select count(*) from (select session_id from hits where status = 200 intersect select session_id from purchases) as t;

-- except_text
select count(*) from (select page from pages except select page from hits where device = 'phone') as t;
