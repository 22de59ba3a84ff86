//! Shares the rows of a heavy primary index value among the workers, where only the spool wants them together.
//!
//! Invariant: the shares of a morsel are consecutive and have its range of hashes, so the spool makes one part of them.

use rowhash_core::Result;
use rowhash_plan::steps::{Operator, Placement, Step};

use crate::morsel::{MORSEL_ROWS, Morsel, Piece, row_count};
use crate::step::Task;

/// No even range of hashes has this many rows.
const SHARE_ROWS: usize = 4 * MORSEL_ROWS;

pub fn share_out<'a>(tasks: Vec<Task<'a>>, step: &Step) -> Result<Vec<Task<'a>>> {
    if step.placement != Placement::Local
        || step.feeds.len() > 1
        || step.all_operators().any(Operator::needs_whole_hashes)
    {
        return Ok(tasks);
    }
    let mut shares = Vec::with_capacity(tasks.len());
    for task in tasks {
        let [(feed, Morsel { amp, hashes, pieces })] = &task[..] else { unreachable!("there is one feed") };
        let within =
            |piece: &Piece<'a>| Ok(Piece { rows: piece.rows_in(*hashes)?, hashes: *hashes, ..piece.clone() });
        let pieces = if row_count(pieces) > SHARE_ROWS {
            pieces.iter().map(within).collect::<Result<_>>()?
        } else {
            Vec::new()
        };
        if row_count(&pieces) <= SHARE_ROWS {
            shares.push(task);
            continue;
        }
        for piece in pieces {
            for start in piece.rows.clone().step_by(SHARE_ROWS) {
                let share =
                    Piece { rows: start..piece.rows.end.min(start + SHARE_ROWS as u32), ..piece.clone() };
                shares.push(vec![(*feed, Morsel { amp: *amp, hashes: *hashes, pieces: vec![share] })]);
            }
        }
    }
    Ok(shares)
}
