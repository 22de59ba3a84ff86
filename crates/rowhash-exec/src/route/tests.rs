//! Shares of a program in one process, with packets passed by hand.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use rowhash_amp::LiveSegment;
use rowhash_core::{
    AmpId, AmpMap, BucketBits, Code, ColumnId, DataType, Interrupt, Layout, Result, TableId, Value,
    VectorBuilder,
};
use rowhash_expr::{Expr, Op};
use rowhash_plan::logical::{Columns, Limit, LimitSize, SortKey};
use rowhash_plan::steps::{Feed, Input, Placement, Relation, SpoolId, Step};
use rowhash_plan::{Listing, Program};

use super::{Site, Sites, To, draft};
use crate::packet::PACKET_BYTES;
use crate::{Answer, Host, Share, Storage, Streams, Wave};

const AMPS: usize = 5;
const ID: ColumnId = ColumnId(0);
const RANK: ColumnId = ColumnId(1);

#[derive(Default)]
struct Machine {
    interrupt: Interrupt,
    held: AtomicUsize,
}

impl Storage for Machine {
    fn shard(&self, _: TableId, _: AmpId) -> &[LiveSegment] {
        &[]
    }
}

impl Host for Machine {
    fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    fn hold(&self, bytes: usize) -> Result<()> {
        self.held.fetch_add(bytes, Relaxed);
        Ok(())
    }

    fn release(&self, bytes: usize) {
        assert!(self.held.fetch_sub(bytes, Relaxed) >= bytes);
    }

    fn on_workers(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()> {
        work()
    }
}

struct Wires {
    shares: Vec<Arc<Share>>,
    waiting: Vec<VecDeque<Vec<u8>>>,
    /// The streams end, as if cleanly, after so many packets.
    packets_left: usize,
}

impl Streams for Wires {
    fn next(&mut self, site: Site) -> Result<Option<Vec<u8>>> {
        while self.waiting[site].is_empty() {
            let Some(packets) = self.shares[site].answer(50_000)? else { return Ok(None) };
            assert!(packets.iter().all(|packet| packet.len() <= PACKET_BYTES));
            self.waiting[site].extend(packets);
        }
        self.packets_left = self.packets_left.saturating_sub(1);
        Ok(self.waiting[site].pop_front().filter(|_| self.packets_left > 0))
    }
}

/// Spreads rows of an id, a rank and a text by their ids. The answer has the id and the text.
fn program(ranks: &[i128], estimated_rows: f64, order: Vec<SortKey>, limit: Option<Limit>) -> Arc<Program> {
    let text =
        |id: usize| Value::Text(format!("{id:0width$}", width = if id < 400 { 9000 } else { 20 }).into());
    let values = [
        (DataType::BigInt, Vec::from_iter((0..ranks.len()).map(|id| Value::Exact(id as i128)))),
        (DataType::BigInt, ranks.iter().map(|&rank| Value::Exact(rank)).collect()),
        (DataType::var_char(9000), (0..ranks.len()).map(text).collect()),
    ];
    let (mut columns, mut listing) = (Columns::default(), Listing::default());
    let mut ids = Vec::new();
    for (data_type, values) in values {
        ids.push(columns.add("", data_type));
        listing.columns.push((
            String::new(),
            data_type,
            VectorBuilder::from_values(data_type.layout(), &values).into(),
        ));
    }
    let step = |relation, placement| {
        let input = Input { relation, conditions: Vec::new(), key_filters: Vec::new() };
        let (feeds, columns) = (vec![Feed { input, operators: Vec::new() }], ids.clone());
        Step {
            feeds,
            aligned: false,
            operators: Vec::new(),
            columns,
            placement,
            single_amp: false,
            estimated_rows,
        }
    };
    let steps = vec![
        step(
            Relation::Values(listing.into(), ids.iter().copied().zip(0..).collect()),
            Placement::Hashed {
                key: vec![ID],
                sorted: ranks.len().is_multiple_of(2),
                in_place: false,
                split: None,
            },
        ),
        step(Relation::Spool(SpoolId(0)), Placement::Answer { order, limit }),
    ];
    let outputs = vec![(ID, String::new()), (ids[2], String::new())];
    let amp_map = AmpMap::new(AMPS, BucketBits::Sixteen).unwrap().into();
    Arc::new(Program { steps, outputs, columns: columns.into(), amp_map, is_spread: true })
}

/// The ids in the answer.
fn run(program: &Arc<Program>, count: usize, coordinator: Site, packets_left: usize) -> Result<Vec<usize>> {
    let sites = Sites { of_amps: (0..AMPS).map(|amp| amp % count).collect(), count, coordinator };
    let (route, machine) = (Arc::new(draft::over_all_sites(program, sites)), Arc::new(Machine::default()));
    let sent: Arc<Program> = postcard::from_bytes(&postcard::to_stdvec(program).unwrap()).unwrap();
    let share = |site| {
        let program = if site == coordinator { program } else { &sent }.clone();
        Arc::new(Share::new(program, route.clone(), site, machine.clone(), machine.clone()))
    };
    let shares = Vec::from_iter((0..count).map(share));
    for share in route.crossings().iter().flat_map(|_| &shares) {
        share.run_leg(&|to, packet| {
            assert!(packet.len() <= PACKET_BYTES);
            let To::Site(site) = to else { panic!("nothing is duplicated") };
            shares[site].receive(&packet)
        })?;
    }
    let (own, wave) = (shares[coordinator].clone(), Wave::Keep(100_000));
    let wires = Wires { shares, waiting: vec![VecDeque::new(); count], packets_left };
    let (mut answer, mut ids) = (Answer::gather(own, Box::new(wires), wave)?, Vec::new());
    loop {
        while let Some((columns, _)) = answer.take() {
            assert_eq!(columns.len(), 2);
            for (row, &id) in columns[0].widened().iter().enumerate() {
                assert!(
                    matches!(columns[1].value(row), Value::Text(text) if text.ends_with(id.to_string().as_bytes()))
                );
                ids.push(id as usize);
            }
        }
        if answer.profile().is_some() {
            drop(answer);
            assert_eq!(machine.held.load(Relaxed), 0);
            return Ok(ids);
        }
        answer.compute(wave)?;
    }
}

#[test]
fn the_sites_rows_are_merged_in_order_up_to_any_limit() {
    let mut random = Rng::with_seed(1);
    for round in 0..40 {
        let (len, values) = ([0, 3, 700, 40_000][round % 4] + random.usize(..2), [2, 50, 1 << 40][round % 3]);
        let ranks = Vec::from_iter((0..len).map(|_| random.i128(0..values)));
        let (descending, with_ties, (rows, percent)) =
            (random.bool(), random.bool(), (random.usize(..len + 2), random.usize(1..=100)));
        let (size, wanted) = match random.u8(..3) {
            0 => (None, len),
            1 => (Some(LimitSize::Rows(rows as u64)), rows.min(len)),
            _ => (Some(LimitSize::Percent(percent as f64)), (len * percent).div_ceil(100)),
        };
        let mut expected = ranks.clone();
        expected.sort_by_key(|&rank| if descending { -rank } else { rank });
        let ties = expected[wanted..]
            .iter()
            .take_while(|&&rank| with_ties && wanted > 0 && rank == expected[wanted - 1]);
        expected.truncate(wanted + ties.count());

        // A small estimate has the coordinator finish alone.
        let (estimate, count) = (if round % 5 == 0 { 1.0 } else { 1e6 }, random.usize(2..=AMPS + 1));
        let order = vec![SortKey { column: RANK, descending }];
        let program = program(&ranks, estimate, order, size.map(|size| Limit { size, with_ties }));
        let mut ids = run(&program, count, random.usize(..count), usize::MAX).unwrap();
        assert!(ids.iter().map(|&id| ranks[id]).eq(expected), "round {round}");
        ids.sort_unstable();
        assert!(ids.is_sorted_by(|a, b| a < b), "round {round}");
    }
}

#[test]
fn an_unordered_answer_has_each_row_once() {
    let mut ids = run(&program(&[0; 30_001], 1e6, Vec::new(), None), 3, 1, usize::MAX).unwrap();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..30_001));
}

#[test]
fn a_stream_that_ends_early_is_an_error_even_after_the_limit_is_reached() {
    let first = Some(Limit { size: LimitSize::Rows(1), with_ties: false });
    for (limit, packets) in [(None, 1), (None, 3), (first, 5), (first, 6)] {
        let outcome = run(&program(&[0; 2000], 1e6, Vec::new(), limit), 3, 0, packets);
        assert_eq!(outcome.unwrap_err().code(), Code::Internal);
    }
}

#[test]
fn a_deep_expression_is_sent_with_its_arguments_in_order() {
    let number = |at: u32| Expr::column(ColumnId(at), DataType::Boolean);
    let deep = (1..50_000).fold(number(0), |below, at| Expr::condition(Op::And, vec![number(at), below]));
    let sent: Expr = postcard::from_bytes(&postcard::to_stdvec(&deep).unwrap()).unwrap();
    // Taken apart from the top, since comparing or dropping it whole would recurse.
    for mut rest in [deep, sent] {
        for at in (1..50_000).rev() {
            assert_eq!(
                (&rest.op, &rest.args[0], rest.data_type.layout()),
                (&Op::And, &number(at), Layout::Bool)
            );
            rest = rest.args.remove(1);
        }
        assert_eq!(rest, number(0));
    }
}
