//! The join methods: how each finds the right rows that a left row might match.

use std::hint::select_unpredictable;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use rowhash_amp::Match;
use rowhash_core::hash::RowHasher;
use rowhash_core::vector::IntTest;
use rowhash_core::{AmpId, HashRange, Result, Rows, Values, Vector, simd};
use rowhash_plan::steps::Join;

use super::pairs::Pairs;
use super::right_side::{Built, HashTable, RightSide, null_keys};
use crate::keys::{ABSENT, TextMemos};
use crate::morsel::{Piece, Store};
use crate::run::Context;
use crate::spool::hash_identifies;

/// Candidates within one store of right rows.
pub struct Found<'a> {
    pub store: Store<'a>,
    /// Which of the AMP's pieces that is, in a merge join.
    pub piece: usize,
    pub candidates: Candidates,
    /// If present, ranges are of places in this list of rows.
    pub among: Option<Rc<[u32]>>,
    /// False if only the keys' hashes are known to be equal.
    pub keys_are_equal: bool,
    /// These pairs have a NULL key: they cannot match, but may leave a mark unknown.
    pub has_null_keys: bool,
}

pub enum Candidates {
    Ranges(Vec<Match>),
    Pairs(Pairs),
}

pub struct Finder<'a> {
    join: &'a Join,
    right: &'a RightSide<'a>,
    context: Context<'a>,
    hasher: RowHasher,
    /// With the AMP whose table they are for.
    memos: (usize, TextMemos),
    /// By AMP and piece, the rows whose hash is 0 although their key has no NULL.
    zero_rows: HashMap<(AmpId, usize), Rc<[u32]>>,
    pub rows_reached: u64,
}

impl<'a> Found<'a> {
    fn new(store: Store<'a>, candidates: Candidates) -> Self {
        Self { store, piece: 0, candidates, among: None, keys_are_equal: true, has_null_keys: false }
    }

    /// Of each left row's candidates, which have its hash, keeps the one that has its `uniqueness` value too.
    pub fn keep_row_ids(&mut self, uniqueness: &Vector) -> Result<()> {
        let (Store::Segment { live, .. }, Candidates::Ranges(ranges), Values::Int(values, _)) =
            (self.store, &mut self.candidates, &uniqueness.values)
        else {
            return Ok(());
        };
        // No row ID is NULL, so the rows of hash 0 are all listed, and they come first.
        for range in ranges.iter_mut().filter(|range| range.end - range.start > 1) {
            let row = live.segment.row_among(range.start..range.end, values[range.probe as usize])?;
            (range.start, range.end) = (row.start, row.end);
        }
        ranges.retain(|range| range.start < range.end);
        Ok(())
    }
}

impl<'a> Finder<'a> {
    pub fn new(join: &'a Join, right: &'a RightSide<'a>, context: &Context<'a>) -> Self {
        let hasher = RowHasher::new(join.keys.iter().map(|key| context.data_type(key.left)));
        Self {
            join,
            right,
            context: *context,
            hasher,
            memos: Default::default(),
            zero_rows: HashMap::default(),
            rows_reached: 0,
        }
    }

    pub fn may_collide(&self) -> bool {
        matches!(self.right, RightSide::Sorted(_))
    }

    pub fn pieces(&self, amp: AmpId) -> &'a [Piece<'a>] {
        if let RightSide::Sorted(by_amp) = self.right { &by_amp[amp.index()] } else { &[] }
    }

    pub fn report(&mut self, amp: AmpId) {
        let (meters, rows) = (self.context.meters, std::mem::take(&mut self.rows_reached));
        meters.read_per_amp[amp.index()].fetch_add(rows, Relaxed);
        meters.not_skipped.fetch_add(rows, Relaxed);
    }

    /// The rows whose key is on the right side, if that is all there is to find.
    pub fn members(&self, keys: &[Rc<Vector>]) -> Option<Vec<u32>> {
        let RightSide::Built(Built::Members(set)) = self.right else { return None };
        Some(IntTest::In(set.clone()).select(&keys[0], &Rows::all(keys[0].len())))
    }

    pub fn find(&mut self, keys: &[Rc<Vector>], rows: usize, amp: AmpId) -> Result<Vec<Found<'a>>> {
        match self.right {
            RightSide::Sorted(_) => self.merge(keys, rows, amp),
            RightSide::Built(built) => Ok(self.find_in(built, amp.index(), keys, rows)),
            RightSide::Large(_) => unreachable!("each pass has a table of its own"),
        }
    }

    pub fn find_in<'b>(
        &mut self,
        built: &'b Built,
        amp: usize,
        keys: &[Rc<Vector>],
        rows: usize,
    ) -> Vec<Found<'b>> {
        match built {
            Built::Hashed(tables) => {
                let at = amp % tables.len();
                if self.memos.0 != at {
                    self.memos = (at, TextMemos::default());
                }
                self.probe(&tables[at], keys)
            }
            Built::Product(chunk) => {
                let all = (0..rows as u32).map(|probe| Match { probe, start: 0, end: chunk.len as u32 });
                vec![Found::new(
                    Store::Chunk(chunk),
                    Candidates::Ranges(all.filter(|all| all.end > 0).collect()),
                )]
            }
            Built::Members(_) | Built::Partitions(_) => unreachable!("it is not a table"),
        }
    }

    /// Must be called before rows are sought in another [`Built`].
    pub fn forget_table(&mut self) {
        self.memos = Default::default();
    }

    fn probe<'b>(&mut self, table: &'b HashTable, keys: &[Rc<Vector>]) -> Vec<Found<'b>> {
        let (mut numbers, nulls) = (table.keys.find(keys, &mut self.memos.1), null_keys(self.join, keys));
        if let Some(nulls) = &nulls {
            numbers = simd::zip(&numbers, nulls, |number, null| if null { ABSENT } else { number });
        }
        let rows = numbers.len();
        let lefts = simd::select_between(&Rows::all(rows), &numbers, 0, ABSENT - 1);
        let rights = if lefts.len() == rows { numbers } else { simd::gather(&numbers, &lefts) };
        let candidates = match &table.starts {
            None => Candidates::Pairs(Pairs { lefts, rights }),
            Some(starts) => Candidates::Ranges(simd::zip(&lefts, &rights, |probe, number| Match {
                probe,
                start: starts[number as usize],
                end: starts[number as usize + 1],
            })),
        };
        let store = Store::Chunk(&table.rows);
        let mut found = vec![Found::new(store, candidates)];
        let unknown = table.rows_with_null_keys();
        if self.join.null_aware && (nulls.is_some() || !unknown.is_empty()) {
            let start =
                |row: usize| if nulls.as_ref().is_some_and(|nulls| nulls[row]) { 0 } else { unknown.start };
            let ranges =
                (0..rows).map(|row| Match { probe: row as u32, start: start(row), end: unknown.end });
            found.push(Found {
                has_null_keys: true,
                ..Found::new(store, Candidates::Ranges(ranges.collect()))
            });
        }
        found
    }

    /// A row hash match scan: only the stretches of the right side that these hashes reach are read.
    fn merge(&mut self, keys: &[Rc<Vector>], rows: usize, amp: AmpId) -> Result<Vec<Found<'a>>> {
        let mut hashes = if keys.is_empty() { vec![0; rows] } else { self.hasher.hash(keys) };
        let places =
            null_keys(self.join, keys).map(|nulls| simd::positions(&simd::map(&nulls, |null| !null)));
        if let Some(places) = &places {
            hashes = simd::gather(&hashes, places);
        }
        let is_identified =
            matches!(keys, [only] if hash_identifies(only, self.context.data_type(self.join.keys[0].left)));
        let (Some(&first), Some(&last)) = (hashes.first(), hashes.last()) else { return Ok(Vec::new()) };
        let is_sorted = simd::all_neighbours(&hashes, |a, b| a <= b);
        // Rows that have spilled come in ranges of hashes, but in no order within them.
        let widen = |reach: HashRange, &hash: &u32| HashRange {
            first: reach.first.min(hash),
            last: reach.last.max(hash),
        };
        let reach = if is_sorted {
            HashRange { first, last }
        } else {
            hashes.iter().fold(HashRange { first, last: first }, widen)
        };
        let mut found = Vec::new();
        for (at, piece) in self
            .pieces(amp)
            .iter()
            .enumerate()
            .filter(|(_, p)| p.hashes.overlaps(reach) && !p.rows.is_empty())
        {
            let before = |hash: u64| hashes.partition_point(|&own| u64::from(own) < hash);
            let HashRange { first, last } = piece.hashes;
            let probes =
                if is_sorted { before(first.into())..before(u64::from(last) + 1) } else { 0..hashes.len() };
            let mut ranges = piece.store.row_hashes()?.matches(&hashes[probes.clone()]);
            let (mut previous, mut reached) = (u32::MAX, 0);
            for range in &mut ranges {
                range.probe += probes.start as u32;
                reached +=
                    u64::from(select_unpredictable(range.start == previous, 0, range.end - range.start));
                previous = range.start;
            }
            self.rows_reached += reached;
            let keys_are_equal = is_identified && piece.store.hash_is_key();
            let mut add = |mut ranges: Vec<Match>, among| {
                if let Some(places) = &places {
                    ranges.iter_mut().for_each(|range| range.probe = places[range.probe as usize]);
                }
                found.push(Found {
                    piece: at,
                    keys_are_equal,
                    among,
                    ..Found::new(piece.store, Candidates::Ranges(ranges))
                });
            };
            // NULL shares hash 0 with zero and blank, and a table may have millions of each.
            if first == 0 && !keys_are_equal && !keys.is_empty() {
                let mut zeros: Vec<Match> =
                    ranges.extract_if(.., |range| hashes[range.probe as usize] == 0).collect();
                if !zeros.is_empty() {
                    let among = self.zero_rows((amp, at), piece)?;
                    zeros.iter_mut().for_each(|range| (range.start, range.end) = (0, among.len() as u32));
                    add(zeros, Some(among));
                }
            }
            add(ranges, None);
        }
        Ok(found)
    }

    fn zero_rows(&mut self, at: (AmpId, usize), piece: &Piece) -> Result<Rc<[u32]>> {
        if !self.zero_rows.contains_key(&at) {
            let rows = Rows::Range(piece.rows_in(HashRange { first: 0, last: 0 })?);
            let keys = self.join.keys.iter().map(|key| piece.store.column(key.right).read(&rows));
            let nulls = null_keys(self.join, &keys.collect::<Result<Vec<_>>>()?)
                .unwrap_or_else(|| vec![false; rows.len()]);
            self.zero_rows.insert(at, simd::select(&rows, &simd::map(&nulls, |null| !null)).into());
        }
        Ok(self.zero_rows[&at].clone())
    }
}
