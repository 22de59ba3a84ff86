//! Window functions that share their partitions and order, in logical plans and in steps alike.
//!
//! There are few of them: the binder states AVG, PERCENT_RANK, MDIFF and the rest as formulas over these.

use rowhash_core::ColumnId;
pub use rowhash_sql::ast::{Frame, FrameEnd};
use serde::{Deserialize, Serialize};

use crate::logical::{Columns, SortKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub partition: Vec<ColumnId>,
    pub order: Vec<SortKey>,
    /// RESET WHEN: each row for which this is true starts a new partition.
    pub reset: Option<ColumnId>,
    pub calls: Vec<WindowCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowCall {
    pub output: ColumnId,
    pub function: WindowFunction,
    pub arguments: Vec<ColumnId>,
    /// Rows are peers if they agree in this many of the first sort keys. The keys after them serve
    /// other calls.
    pub peer_keys: usize,
}

/// A filter before a window, of whose partitions only the first rows are wanted. It may pass on others too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contenders {
    pub partition: Vec<ColumnId>,
    /// The first of the window's order.
    pub key: SortKey,
    /// At least 1.
    pub rows: usize,
    /// Whether equal rows count as one.
    pub is_dense: bool,
    /// Whether each partition is whole in one morsel.
    pub is_together: bool,
}

/// Numbers and counts are BIGINT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowFunction {
    RowNumber,
    /// The number of the first of the row's peers.
    Rank,
    DenseRank,
    /// Which of this many nearly equal runs the row is in. The longer runs come first.
    Ntile(u32),
    /// With no argument, counts rows.
    Count(#[serde(with = "FrameParts")] Frame),
    /// Keeps its argument's scale, and fails if a total does not fit the output column's type.
    Sum(#[serde(with = "FrameParts")] Frame),
    Min(#[serde(with = "FrameParts")] Frame),
    Max(#[serde(with = "FrameParts")] Frame),
    First {
        #[serde(with = "FrameParts")]
        frame: Frame,
        ignore_nulls: bool,
    },
    Last {
        #[serde(with = "FrameParts")]
        frame: Frame,
        ignore_nulls: bool,
    },
    /// The value this many rows further on. Where there is none, the second argument or NULL.
    Shift {
        rows: i64,
        ignore_nulls: bool,
    },
    /// One of the partition's values that are not NULL.
    Percentile(Fraction, Pick),
    /// In a partition's first row, all its texts that are not NULL, with the second argument before each
    /// but the first. NULL in the other rows, which would only repeat it.
    List,
}

/// The syntax tree knows nothing of serde.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Frame")]
struct FrameParts {
    #[serde(with = "FrameEndParts")]
    start: FrameEnd,
    #[serde(with = "FrameEndParts")]
    end: FrameEnd,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FrameEnd")]
enum FrameEndParts {
    Unbounded,
    Rows(i64),
    Peers,
}

/// From 0 to 1, in units of `1 / Fraction::ONE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fraction(pub u64);

impl Fraction {
    pub const DIGITS: u8 = 18;
    pub const ONE: u64 = 10_u64.pow(Self::DIGITS as u32);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pick {
    /// The values on either side of the point that lies that fraction of the way from first to last.
    Below,
    Above,
    /// The first value by which that fraction of the values have been met.
    Reaching,
}

impl WindowFunction {
    pub fn frame(self) -> Option<Frame> {
        match self {
            Self::Count(frame) | Self::Sum(frame) | Self::Min(frame) | Self::Max(frame) => Some(frame),
            Self::First { frame, .. } | Self::Last { frame, .. } => Some(frame),
            _ => None,
        }
    }

    /// Whether the order of a partition's rows cannot change the result.
    pub fn ignores_order(self) -> bool {
        self.frame() == Some(Frame::WHOLE) && !matches!(self, Self::First { .. } | Self::Last { .. })
    }

    /// The call as EXPLAIN shows it, with its frame unless that is the whole partition.
    pub fn describe(self, arguments: &str) -> String {
        let (name, constant) = match self {
            Self::RowNumber => ("ROW_NUMBER", None),
            Self::Rank => ("RANK", None),
            Self::DenseRank => ("DENSE_RANK", None),
            Self::Ntile(tiles) => ("NTILE", Some(tiles.to_string())),
            Self::Count(_) => ("COUNT", arguments.is_empty().then(|| "*".to_owned())),
            Self::Sum(_) => ("SUM", None),
            Self::Min(_) => ("MIN", None),
            Self::Max(_) => ("MAX", None),
            Self::First { .. } => ("FIRST_VALUE", None),
            Self::Last { .. } => ("LAST_VALUE", None),
            Self::Shift { rows, .. } => {
                (if rows < 0 { "LAG" } else { "LEAD" }, Some(format!("offset {}", rows.abs())))
            }
            Self::Percentile(Fraction(units), pick) => {
                let name = match pick {
                    Pick::Below => "PERCENTILE_BELOW",
                    Pick::Above => "PERCENTILE_ABOVE",
                    Pick::Reaching => "PERCENTILE_DISC",
                };
                (name, Some((units as f64 / Fraction::ONE as f64).to_string()))
            }
            Self::List => ("LISTAGG", None),
        };
        let list: Vec<&str> =
            [arguments].into_iter().filter(|text| !text.is_empty()).chain(constant.as_deref()).collect();
        let end = |end, outwards| match end {
            FrameEnd::Unbounded => format!("UNBOUNDED {outwards}"),
            FrameEnd::Rows(0) => "CURRENT ROW".to_owned(),
            FrameEnd::Rows(rows) => {
                format!("{} {}", rows.abs(), if rows < 0 { "PRECEDING" } else { "FOLLOWING" })
            }
            FrameEnd::Peers => "PEERS".to_owned(),
        };
        let frame = self.frame().filter(|&frame| frame != Frame::WHOLE).map(|frame| {
            format!(" BETWEEN {} AND {}", end(frame.start, "PRECEDING"), end(frame.end, "FOLLOWING"))
        });
        format!("{name}({}){}", list.join(", "), frame.unwrap_or_default())
    }
}

impl Window {
    /// Numbers each partition's rows from 1, in a BIGINT column.
    pub fn row_number(partition: Vec<ColumnId>, order: Vec<SortKey>, output: ColumnId) -> Self {
        let call =
            WindowCall { output, function: WindowFunction::RowNumber, arguments: Vec::new(), peer_keys: 0 };
        Self { partition, order, reset: None, calls: vec![call] }
    }

    pub fn made(&self) -> Vec<ColumnId> {
        self.calls.iter().map(|call| call.output).collect()
    }

    pub fn used(&self) -> Vec<ColumnId> {
        let keys = self.partition.iter().chain(self.order.iter().map(|key| &key.column)).chain(&self.reset);
        keys.chain(self.calls.iter().flat_map(|call| &call.arguments)).copied().collect()
    }

    /// Every column that it makes or uses.
    pub fn ids_mut(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        let calls =
            self.calls.iter_mut().flat_map(|call| call.arguments.iter_mut().chain([&mut call.output]));
        let order = self.order.iter_mut().map(|key| &mut key.column);
        self.partition.iter_mut().chain(order).chain(&mut self.reset).chain(calls)
    }

    /// Whether it only numbers the rows, in no order. They can then stay where they are.
    pub fn only_numbers(&self) -> bool {
        self.used().is_empty() && self.calls.iter().all(|call| call.function == WindowFunction::RowNumber)
    }

    /// The functions and their OVER, for EXPLAIN.
    pub fn describe(&self, columns: &Columns) -> String {
        let names = |ids: &[ColumnId]| ids.iter().map(|&id| columns.name(id)).collect::<Vec<_>>().join(", ");
        let key = |key: &SortKey| {
            format!("{}{}", columns.name(key.column), if key.descending { " DESC" } else { "" })
        };
        let clauses = [
            ("PARTITION BY", names(&self.partition)),
            ("ORDER BY", self.order.iter().map(key).collect::<Vec<_>>().join(", ")),
            ("RESET WHEN", names(self.reset.as_slice())),
        ];
        let clauses = clauses.iter().filter(|(_, list)| !list.is_empty());
        let over: Vec<_> = clauses.map(|(words, list)| format!("{words} {list}")).collect();
        format!("{} OVER ({})", names(&self.made()), over.join(" "))
    }
}
