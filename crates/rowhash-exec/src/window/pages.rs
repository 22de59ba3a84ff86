//! A large morsel's rows in window order, as pages that any core can work on, in memory or in a file.
//!
//! Each sorted slice is cut at its first and last edge of every level:
//!
//! ```text
//! partitions   a a b b c c c c c c c c d d
//! slices      |           |       |       |
//! pages       |   |   |   |       |   |   |
//! ```
//!
//! Invariant: a partition or a run of peers that is in several pages has them to itself. So a page either has
//! whole partitions, or is part of a [long](super::long) one.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rowhash_core::{ColumnId, Interrupt, Result, Rows, Values, Vector};
use rowhash_plan::window::WindowCall;

use super::long::{Long, Total};
use super::sequence::Sequence;
use super::shape::Shape;
use crate::cores;
use crate::host::Charge;
use crate::sort::chunks::{compacted, concat, part};
use crate::sort::{Slice, Slices};
use crate::spill::{Blocks, SpillFile};
use crate::spool::Chunk;
use crate::stage::Next;

/// What is kept of a page besides its rows, for each call.
const SUMMARY_BYTES: usize = 160;

pub struct Pages<'a> {
    pub shape: &'a Shape<'a>,
    pub interrupt: &'a Interrupt,
    /// Those that are passed on or are arguments. A page has these, and then each level's edges.
    columns: Vec<ColumnId>,
    pages: Vec<Page>,
    file: SpillFile,
    charge: Charge,
}

pub struct Page {
    pub len: usize,
    /// The first level at which its first row starts a group, or the number of levels.
    pub opens: usize,
    /// At each level, how many groups start after the first row.
    pub later_groups: Vec<usize>,
    /// For each call. None are needed of a page that is known to have whole partitions.
    pub totals: Vec<Total>,
    store: Store,
}

enum Store {
    Memory(Vec<Vector>),
    /// Where each column starts, and then where the last ends.
    File(Vec<u64>),
}

impl<'a> Pages<'a> {
    pub fn new(
        slices: Slices,
        shape: &'a Shape<'a>,
        memory: &Charge,
        spilled: &AtomicU64,
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        let arguments = shape.window.calls.iter().flat_map(|call| &call.arguments);
        let mut columns = Vec::from_iter(shape.passed_on.iter().chain(arguments).copied());
        columns.sort_unstable();
        columns.dedup();
        let (file, charge) = (memory.spill_file(), memory.sibling());
        let mut pages = Self { shape, interrupt, columns, pages: Vec::new(), file, charge };

        let cut = |at| slices.slice(at, interrupt)?.map(|slice| pages.cut(&slice)).transpose();
        let cuts: Result<Vec<_>> = cores::map(0..slices.count(), cut);
        let (cuts, ends): (Vec<Vec<Page>>, Vec<Chunk>) = cuts?.into_iter().flatten().unzip();
        // Only now is it known whether a slice goes on where the one before it stopped.
        let ends = concat(&Vec::from_iter(ends.iter().map(|ends| (ends, 0..2))));
        let edges = shape.edges(&ends, &shape.partition, &Rows::all(ends.len));
        for (at, mut of_slice) in cuts.into_iter().enumerate() {
            of_slice[0].opens = opens(&edges, 2 * at);
            pages.pages.extend(of_slice);
        }
        spilled.fetch_add(pages.file.bytes(), Relaxed);
        Ok(pages)
    }

    /// Also gives the keys of the first and last row.
    fn cut(&self, Slice { chunk, rows, .. }: &Slice) -> Result<(Vec<Page>, Chunk)> {
        let Shape { partition, order, window, levels, .. } = self.shape;
        let edges = self.shape.edges(chunk, partition, rows);
        let outermost = edges.iter().flat_map(|edges| {
            [edges[1..].iter().position(|&edge| edge), edges[1..].iter().rposition(|&edge| edge)]
        });
        let mut cuts = Vec::from_iter(outermost.flatten().map(|before| before + 1).chain([0, rows.len()]));
        cuts.sort_unstable();
        cuts.dedup();

        let page = |&[start, end]: &[usize; 2]| {
            let (rows, len) = (part(rows, start..end), end - start);
            let columns = self.columns.iter().map(|&id| (id, compacted(chunk.column(id).take(&rows))));
            let kept = Chunk { len, columns: columns.collect(), ..Chunk::default() };
            let is_whole = start > 0 && edges[0][start] && edges[0].get(end) == Some(&true);
            let total = |call: &WindowCall| Total::new(call, &kept, self.shape.types);
            let later = |edges: &Vec<bool>| edges[start + 1..end].iter().filter(|&&edge| edge).count();
            Ok(Page {
                len,
                opens: opens(&edges, start),
                later_groups: edges.iter().map(later).collect(),
                totals: window.calls.iter().filter(|_| !is_whole).map(total).collect(),
                store: self.store(kept, edges.iter().map(|edges| edges[start..end].to_vec()))?,
            })
        };
        let pages = cuts.array_windows().map(page).collect::<Result<Vec<_>>>()?;

        let keys = partition.iter().chain(&order[..levels[levels.len() - 1]]).map(|key| key.column);
        let ends = Rows::List(rows.pick(&[0, rows.len() as u32 - 1]));
        let columns = keys.chain(window.reset).map(|id| (id, compacted(chunk.column(id).take(&ends))));
        let ends = Chunk { len: 2, columns: columns.collect(), ..Chunk::default() };
        self.charge.add(ends.held_bytes() + pages.len() * SUMMARY_BYTES * (1 + window.calls.len()))?;
        Ok((pages, ends))
    }

    fn store(&self, rows: Chunk, edges: impl Iterator<Item = Vec<bool>>) -> Result<Store> {
        let bytes = rows.held_bytes() + rows.len * self.shape.levels.len();
        let columns = rows.columns.into_iter().map(|(_, column)| column);
        let columns = columns.chain(edges.map(|edges| Values::Bool(edges).into()));
        if self.charge.fits(bytes) {
            return self.charge.add(bytes).map(|()| Store::Memory(columns.collect()));
        }
        let mut blocks = Blocks::default();
        columns.for_each(|column| blocks.push([column]));
        self.file.write_all(&blocks, bytes).map(Store::File)
    }

    fn read<'p>(&self, page: &'p Page, at: usize) -> Result<Cow<'p, Vector>> {
        self.interrupt.check()?;
        Ok(match &page.store {
            Store::Memory(columns) => Cow::Borrowed(&columns[at]),
            Store::File(edges) => Cow::Owned(self.file.read_all(&edges[at..at + 2])?.remove(0).remove(0)),
        })
    }

    pub fn column<'p>(&self, page: &'p Page, id: ColumnId) -> Result<Cow<'p, Vector>> {
        self.read(page, self.columns.binary_search(&id).expect("it is passed on or is an argument"))
    }

    /// As if there were no other page.
    fn sequence(&self, page: &Page) -> Result<Sequence> {
        let edges = |level| match self.read(page, self.columns.len() + level)?.into_owned().values {
            Values::Bool(edges) => Ok(edges),
            _ => unreachable!("edges were stored there"),
        };
        Ok(Sequence::new((0..self.shape.levels.len()).map(edges).collect::<Result<_>>()?))
    }

    /// This worker passes the rows on in order, while so many `helpers` compute the next pages.
    pub fn pass_on(&self, helpers: usize, next: &mut Next) -> Result<()> {
        let together = Vec::from_iter(self.pages.chunk_by(|_, later| later.opens > 0));
        let longs: Vec<Option<Long>> = cores::map::<_, _, Result<_>>(&together, |pages| {
            (pages.len() > 1).then(|| Long::new(self, pages)).transpose()
        })?;
        let jobs = together.iter().zip(&longs).flat_map(|(pages, long)| {
            pages.iter().enumerate().map(move |(number, page)| (page, long.as_ref(), number))
        });
        let jobs = Vec::from_iter(jobs);
        let make = |at: usize| {
            let (page, long, number) = jobs[at];
            let (sequence, charge) = (self.sequence(page)?, self.charge.sibling());
            let mut columns = self.shape.results(false, self.interrupt, |at, call| match long {
                Some(long) => long.evaluate(at, number, &sequence),
                None => {
                    let arguments = call.arguments.iter().map(|&id| self.column(page, id));
                    sequence.evaluate(self.shape, call, &arguments.collect::<Result<Vec<_>>>()?)
                }
            })?;
            for &id in self.shape.passed_on {
                columns.push((id, self.column(page, id)?.into_owned()));
            }
            let chunk = Chunk { len: page.len, columns, ..Chunk::default() };
            charge.add(chunk.bytes()).map(|()| (chunk, charge))
        };
        cores::ahead(jobs.len(), helpers, make, |(chunk, _charge)| {
            next.push_columns(&chunk.columns, chunk.len)
        })
    }
}

fn opens(edges: &[Vec<bool>], row: usize) -> usize {
    edges.iter().take_while(|edges| !edges[row]).count()
}
