-- top_numbers
select hit_id, bytes_sent from hits order by bytes_sent desc, hit_id limit 10;

-- top_text
select hit_id, url from hits order by url, hit_id limit 10;

-- top_wide
select * from hits where status = 500 order by event_time, hit_id limit 10;

-- top_million
select count(*), sum(price) from (select price from hits order by load_seconds limit {fifth}) as t;

-- rank_all
select sum(mod(r, 1000)) from (select rank() over (order by bytes_sent) as r from hits) as t;

-- rank_text
select sum(mod(r, 1000)) from (select dense_rank() over (order by url) as r from hits) as t;

-- latest_row
select count(*), sum(price) from (select price from hits qualify row_number() over (partition by user_id order by event_time desc, hit_id) = 1) as t;

-- top_in_groups
select count(*), sum(bytes_sent) from (select bytes_sent from hits qualify rank() over (partition by site_id order by bytes_sent desc) <= 3) as t;

-- lag
select count(*) from (select page, lag(page) over (partition by session_id order by event_time, hit_id) as earlier from hits) as t where page = earlier;

-- running_total
select max(s), sum(s) from (select sum(price) over (partition by country order by hit_id rows unbounded preceding) as s from hits) as t;

-- moving_average
select avg(a) from (select avg(duration_ms) over (order by event_time, hit_id rows between 99 preceding and current row) as a from hits) as t;

-- share_of_total
select count(*) from (select price, sum(price) over (partition by user_id) as s from hits) as t where price * 4 > s;

-- median
select device, median(load_seconds) from hits group by 1 order by 1;
