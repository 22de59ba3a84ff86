-- join_dimension
select segment, count(*), sum(price) from hits as h join visitors as v on h.user_id = v.user_id group by 1 order by 1;

-- join_on_index
select device, count(*), sum(total) from hits as h join purchases as p on h.hit_id = p.hit_id group by 1 order by 1;

-- join_off_index
select browser, count(*), sum(total) from hits as h join purchases as p on h.session_id = p.session_id group by 1 order by 1;

-- join_on_text
select topic, count(*) as n, sum(words) from hits as h join pages as p on h.page = p.page group by 1 order by n desc, 1 limit 10;

-- join_large
select count(*), sum(a.price - b.price) from hits as a join hits as b on a.session_id = b.session_id and a.status = b.status and a.device = b.device
where b.duration_ms > 1000;

-- join_null_keys
select segment, count(*), sum(revenue) from hits as h left join visitors as v on h.buyer_id = v.user_id group by 1 order by 2;

-- left_join
select device, count(*), count(email), sum(credit) from hits as h left join visitors as v on h.user_id = v.user_id group by 1 order by 1;

-- full_join
select count(*), count(h.hit_id), count(purchase_id), sum(total) from hits as h full join purchases as p on h.session_id = p.session_id;

-- not_exists
select count(*), sum(credit) from visitors as v where not exists (select 1 from hits as h where h.user_id = v.user_id and status = 500);

-- join_with_range
select count(*), sum(total) from hits as h join purchases as p on h.user_id = p.user_id
    and p.purchase_date between h.event_date and h.event_date + 7;

-- correlated
select count(*) from hits as h where price > (select 1.5 * avg(price) from hits as o where o.session_id = h.session_id);
