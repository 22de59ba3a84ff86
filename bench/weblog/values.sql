-- like_inside
select count(*) from hits where url like '%roke%';

-- like_prefix
select count(*) from hits where url like 'https://www.keba%';

-- like_several
select count(*), min(heading) from hits where url like '%ref=li%id=a%' and referer not like '%.example/ba%';

-- regex_match
select count(*) from hits where regexp_similar(url, '.*/[a-z]+-(ke|li)[a-z]+-[0-9]*7\.html.*') = 1;
select count(*) from hits where regexp_full_match(url, '.*/[a-z]+-(ke|li)[a-z]+-[0-9]*7\.html.*');

-- regex_extract
select regexp_substr(url, 'ref=[a-z]+') as k, count(*) as n from hits where url like '%?%' group by 1 order by n desc, 1 limit 10;
select regexp_extract(url, 'ref=[a-z]+') as k, count(*) as n from hits where url like '%?%' group by 1 order by n desc, 1 limit 10;

-- regex_replace
select regexp_replace(referer, '^https?://([^/]+)/.*$', '\1') as k, count(*) as n from hits group by 1 order by n desc, 1 limit 10;

-- lengths
select site_id, avg(length(url)) as l, max(length(heading)) from hits group by 1 order by l desc, 1 limit 10;

-- substrings
select substr(url, 13, 4) as k, count(*) as n, sum(position('?' in url)) from hits group by 1 order by n desc, 1 limit 10;

-- build_text
select max(upper(browser) || ':' || trim(ip) || '/' || lower(heading)) from hits;

-- replace_and_split
select strtok(ip, '.', 2) as k, count(*) as n, sum(length(oreplace(url, '.html', ''))) from hits group by 1 order by n desc, 1 limit 10;
select split_part(ip, '.', 2) as k, count(*) as n, sum(length(replace(url, '.html', ''))) from hits group by 1 order by n desc, 1 limit 10;

-- text_to_values
select sum(cast(amount_text as decimal(12,2))), min(cast(date_text as date)) from hits;

-- values_to_text
select max(cast(user_id as varchar(20))), max(cast(bytes_sent as varchar(11))) from hits;

-- format_date
select cast(cast(event_date as format 'DD/MM/YYYY') as varchar(10)) as k, count(*) as n from hits group by 1 order by n desc, 1 limit 10;
select strftime(event_date, '%d/%m/%Y') as k, count(*) as n from hits group by 1 order by n desc, 1 limit 10;

-- format_time
select max(to_char(event_time, 'YYYY-MM-DD HH24:MI:SS')) from hits;
select max(strftime(event_time, '%Y-%m-%d %H:%M:%S')) from hits;

-- format_number
select max(cast(cast(price as format '9999.99') as varchar(7))) from hits;
select max(printf('%07.2f', price)) from hits;

-- arithmetic
select sum(price * (1 + screen_width * 0.001) - coalesce(revenue, 0)), sum(sqrt(bytes_sent) * ln(load_seconds + 1)), sum(mod(bytes_sent, 7)) from hits;

-- choices
select case when status >= 500 then 'failed' when referer is null then 'direct' when campaign_id is not null then 'paid' else device end as k,
    count(*), sum(case when revenue > 100 then revenue else 0 end)
from hits group by 1 order by 1;

-- look_up
select url, price from hits where hit_id = 4321;

-- needle
select hit_id, url from hits where session_id = 4321 order by 1;
