//! Packets as the rows of Arrow batches, and the counts that prove that all of them came.
//!
//! A row is a token, a label and the bytes. The bytes are a view, so that a shuffle does not copy them. A sender's
//! last row to each receiver is its *tally*. Errors are rows too, since gRPC would keep only some of their text.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use datafusion::arrow::array::{AsArray, BinaryViewArray, BinaryViewBuilder, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::error::DataFusionError;
use futures::channel::mpsc::UnboundedSender;
use rowhash_core::{Code, Error, Result};
use rowhash_engine::spread::{Arrival, Failure};

/// Arrow's views count in 32 bits.
const PACKET_BYTES_MAX: usize = 1 << 30;
/// A label is a kind, a sender and a receiver.
const TASK_BITS: u32 = 24;
/// The receiver of a broadcast or of the answer.
const ANYONE: usize = (1 << TASK_BITS) - 1;
const PACKET: u64 = 0;
const TALLY: u64 = 1;
const FAILURE: u64 = 2;

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let columns = [("token", DataType::UInt64), ("label", DataType::UInt64), ("bytes", DataType::BinaryView)];
    Schema::new(columns.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()).into()
});

/// One task's side of the stream that leaves a leg.
pub struct Outbox {
    task: usize,
    /// For each task if the stream is a shuffle.
    tokens: Option<Arc<[u64]>>,
    /// For each receiver, or one for all.
    sent: Vec<AtomicU64>,
    batches: UnboundedSender<RecordBatch>,
}

impl Outbox {
    pub fn new(task: usize, tokens: Option<Arc<[u64]>>, batches: UnboundedSender<RecordBatch>) -> Self {
        let receivers = tokens.as_ref().map_or(1, |tokens| tokens.len());
        Self { task, tokens, sent: (0..receivers).map(|_| 0.into()).collect(), batches }
    }

    /// `to` is the task in a shuffle. Elsewhere, and if it is `None`, all get the packet.
    pub fn send(&self, to: Option<usize>, packet: Bytes) -> Result<()> {
        let is_shuffle = self.tokens.is_some();
        let mut receivers = match to.filter(|_| is_shuffle) {
            Some(to) => to..to + 1,
            None => 0..self.sent.len(),
        };
        receivers.try_for_each(|receiver| {
            if is_shuffle && to.is_none() && receiver == self.task {
                return Ok(());
            }
            self.sent[receiver].fetch_add(1, Relaxed);
            self.push(PACKET, receiver, packet.clone())
        })
    }

    /// Says that all has been sent.
    pub fn close(&self) -> Result<()> {
        self.sent.iter().enumerate().try_for_each(|(receiver, sent)| {
            self.push(TALLY, receiver, sent.load(Relaxed).to_le_bytes().to_vec().into())
        })
    }

    pub fn fail(&self, failure: &Failure) -> Result<()> {
        self.push(FAILURE, 0, postcard::to_stdvec(failure).map_err(faulty)?.into())
    }

    fn push(&self, kind: u64, receiver: usize, bytes: Bytes) -> Result<()> {
        let length = bytes.len();
        if length > PACKET_BYTES_MAX {
            let message = format!("{length} bytes are too many to send to another node at once");
            return Err(Error::new(Code::Limit, message).hint("Select fewer or shorter columns."));
        }
        let (token, to) = self.tokens.as_ref().map_or((0, ANYONE), |tokens| (tokens[receiver], receiver));
        let label = (kind << TASK_BITS | self.task as u64) << TASK_BITS | to as u64;
        let mut view = BinaryViewBuilder::with_capacity(1);
        let block = view.append_block(bytes.into());
        view.try_append_view(block, 0, length as u32).map_err(faulty)?;
        let [token, label] = [token, label].map(|value| Arc::new(UInt64Array::from(vec![value])) as _);
        let batch = RecordBatch::try_new(SCHEMA.clone(), vec![token, label, Arc::new(view.finish())]);
        self.batches.unbounded_send(batch.map_err(faulty)?).map_err(|_| broken("nobody reads its rows"))
    }
}

/// The receiver's side, for the streams of all the senders.
pub struct Receipt {
    /// `None` at the coordinator.
    task: Option<usize>,
    /// For each sender, until its tally.
    received: Vec<Option<u64>>,
    open: usize,
}

impl Receipt {
    pub fn new(task: Option<usize>, senders: usize) -> Self {
        Self { task, received: vec![Some(0); senders], open: senders }
    }

    /// Checks each row of a batch, and gives it to `take`.
    pub fn read(&mut self, batch: &RecordBatch, mut take: impl FnMut(Arrival) -> Result<()>) -> Result<()> {
        let (labels, views) =
            (batch.column(1).as_primitive::<UInt64Type>(), batch.column(2).as_binary_view());
        for (row, &label) in labels.values().iter().enumerate() {
            let (from, to) = ((label >> TASK_BITS) as usize & ANYONE, label as usize & ANYONE);
            if to != ANYONE && Some(to) != self.task {
                return Err(faulty(format!("a packet for task {to} came to another")));
            }
            let Some(Some(received)) = self.received.get_mut(from) else {
                return Err(faulty(format!("task {from} sent a packet after its last")));
            };
            let bytes = Bytes::from_owner(Cell(views.clone(), row));
            take(match label >> (2 * TASK_BITS) {
                PACKET => {
                    *received += 1;
                    Arrival::Packet(from, bytes)
                }
                TALLY if *bytes == received.to_le_bytes() => {
                    (self.received[from], self.open) = (None, self.open - 1);
                    Arrival::End(from)
                }
                TALLY => return Err(faulty(format!("task {from} did not send {received} packets"))),
                _ => Arrival::Failed(from, postcard::from_bytes(&bytes).map_err(faulty)?),
            })?;
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.open == 0
    }

    /// For when the streams have ended.
    pub fn require_complete(&self) -> Result<()> {
        if self.is_complete() { Ok(()) } else { Err(broken("its rows ended early")) }
    }
}

struct Cell(BinaryViewArray, usize);

impl AsRef<[u8]> for Cell {
    fn as_ref(&self) -> &[u8] {
        self.0.value(self.1)
    }
}

/// Our own errors never travel as DataFusion's, so those are the network's.
pub fn lost(cause: DataFusionError) -> Error {
    broken(cause.find_root())
}

pub fn broken(cause: impl Display) -> Error {
    Error::new(Code::NodeUnreachable, format!("a node that runs part of the query was lost: {cause}"))
}

pub fn faulty(cause: impl Display) -> Error {
    Error::new(Code::Internal, format!("internal error in the exchange between nodes: {cause}"))
        .hint("This is a fault in rowhash. Please report it with the request that caused it.")
}
