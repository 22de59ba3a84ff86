//! Copying the chunks that a sort holds.

use std::ops::Range;

use rowhash_core::{ColumnId, Layout, Rows, Values, Vector, VectorBuilder};

use crate::spool::{Chunk, append_rows};

/// Some rows of a chunk, in the given order. Each column is freed as soon as it has been copied.
pub fn arranged(chunk: Chunk, rows: &Rows, finish: impl Fn(Vector) -> Vector) -> Chunk {
    if *rows == Rows::all(chunk.len) {
        return chunk;
    }
    let columns = chunk.columns.into_iter().map(|(id, column)| (id, finish(column.take(rows))));
    Chunk { len: rows.len(), columns: columns.collect(), ..Chunk::default() }
}

/// Lays text in the order of its rows, so that a stretch of them is a stretch of bytes.
pub fn compacted(mut vector: Vector) -> Vector {
    if let Values::Text(texts) = &mut vector.values
        && (!texts.pool.is_dictionary() || texts.pool.len() > texts.codes.len())
    {
        *texts = texts.compacted();
    }
    vector
}

pub fn layout(vector: &Vector) -> Layout {
    match vector.values {
        Values::Bool(_) => Layout::Bool,
        Values::Int(..) | Values::Wide(_) => Layout::Exact,
        Values::Float(_) => Layout::Float,
        Values::Text(_) => Layout::Text,
    }
}

/// Stretches of chunks that have the same columns, end to end. There must be at least one.
pub fn concat(pieces: &[(&Chunk, Range<usize>)]) -> Chunk {
    let len = pieces.iter().map(|(_, rows)| rows.len()).sum();
    let column = |(at, (id, first)): (usize, &(ColumnId, Vector))| {
        let mut builder = VectorBuilder::with_capacity(layout(first), len);
        for (chunk, rows) in pieces {
            append_rows(&mut builder, &chunk.columns[at].1, &(rows.start as u32..rows.end as u32));
        }
        (*id, builder.finish())
    };
    Chunk { len, columns: pieces[0].0.columns.iter().enumerate().map(column).collect(), ..Chunk::default() }
}

/// Those of `rows` at some `places`.
pub fn part(rows: &Rows, places: Range<usize>) -> Rows {
    match rows {
        Rows::Range(all) => Rows::Range(all.start + places.start as u32..all.start + places.end as u32),
        Rows::List(all) => Rows::List(all[places].to_vec()),
    }
}

/// `rows`, so many at a time.
pub fn parts(rows: &Rows, size: usize) -> impl Iterator<Item = Rows> {
    (0..rows.len()).step_by(size).map(move |start| part(rows, start..rows.len().min(start + size)))
}

pub fn listed(rows: Rows) -> Vec<u32> {
    match rows {
        Rows::Range(rows) => rows.collect(),
        Rows::List(rows) => rows,
    }
}
