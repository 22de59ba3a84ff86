-- one_row
select url, price from hits where hit_id = 4321;

-- totals
select device, status, count(*) as n, sum(price) as p from hits group by 1, 2 order by 1, 2;

-- join
select segment, count(*) as n, max(price) as p from hits as h join visitors as v on h.user_id = v.user_id group by 1 order by 1;

-- many_rows
select hit_id, url, country, price from hits where hit_id < {fiftieth} order by 1;
