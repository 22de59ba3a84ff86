//! What a backup asks of the node that acts for an AMP.

use bytes::Bytes;
use rowhash_amp::{LiveSegment, stretch_rows};
use rowhash_core::{AmpId, Code, Error, Result, TableId};
use serde::{Deserialize, Serialize};

use crate::remote::{Request, Visit};
use crate::store::MomentId;

crate::remote::requests!(Backup: ReadPiece);

/// When decoded. It is some tens of thousands of usual rows, which the write path takes fastest.
const PIECE_BYTES: usize = 4 << 20;

/// The next rows of a shard, as the backup stores them: batches end to end, each a vector for every column.
#[derive(Serialize, Deserialize)]
pub struct ReadPiece {
    pub moment: MomentId,
    pub table: TableId,
    pub amp: AmpId,
    pub from: Place,
}

/// A row of a moment's shard.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Place {
    segment: usize,
    row: u32,
}

impl Request for ReadPiece {
    /// With where the next piece starts.
    type Reply = (Bytes, Option<Place>);

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let Self { table, amp, mut from, .. } = self;
        let moment = visit.database.store().moment(&visit.epoch, self.moment)?;
        let (Some(table), Some(shard)) = (moment.snapshot.tables.get(&table), moment.shard(table, amp))
        else {
            return Err(Error::new(
                Code::Internal,
                format!("a backup's moment lacks a table on AMP {}", amp.0),
            ));
        };
        // A restore keeps the order in which it is given the rows.
        let came = |live: &LiveSegment| match table.def.keeps_arrival_order() {
            true => live.segment.arrival(&table.def),
            false => Ok(0),
        };
        let mut shard = shard.iter().map(|live| Ok((came(live)?, live))).collect::<Result<Vec<_>>>()?;
        shard.sort_by_key(|&(came, _)| came);
        // The AMPs' pieces take turns, so short ones keep together the rows that came to different AMPs at one time.
        let rows_enough = match table.def.is_in_stretches() {
            true => stretch_rows(shard.iter().map(|(_, live)| live.len()).sum()) / 2,
            false => usize::MAX,
        };
        let (mut bytes, mut decoded_bytes, mut rows) = (Vec::new(), 0, 0);
        while let Some((_, live)) =
            shard.get(from.segment).filter(|_| decoded_bytes < PIECE_BYTES / 2 && rows < rows_enough)
        {
            let (parcel, next) = live.piece(&table.def, from.row, PIECE_BYTES)?;
            parcel.columns[..table.def.columns.len()].iter().for_each(|column| column.encode(&mut bytes));
            (decoded_bytes, rows) = (decoded_bytes + parcel.bytes(), rows + parcel.len());
            from = next.map_or(Place { segment: from.segment + 1, row: 0 }, |row| Place { row, ..from });
        }
        Ok((bytes.into(), (from.segment < shard.len()).then_some(from)))
    }
}
