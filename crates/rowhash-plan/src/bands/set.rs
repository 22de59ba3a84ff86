//! Sets of integers, as ranges.
//!
//! Invariant: the ranges ascend, and no two touch.

use serde::{Deserialize, Serialize};

/// Stands for NULL. No value is so low.
pub const NULL: i128 = i128::MIN;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Set(Vec<(i128, i128)>);

/// From ranges that include their ends, in any order.
impl FromIterator<(i128, i128)> for Set {
    fn from_iter<I: IntoIterator<Item = (i128, i128)>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges.into_iter().filter(|(first, last)| first <= last));
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Self(ranges)
    }
}

impl Set {
    pub fn all() -> Self {
        Self::range(NULL, i128::MAX)
    }

    pub fn range(first: i128, last: i128) -> Self {
        Self::from_iter([(first, last)])
    }

    pub fn of(members: impl IntoIterator<Item = i128>) -> Self {
        members.into_iter().map(|member| (member, member)).collect()
    }

    pub fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        sets.into_iter().flat_map(|set| set.0).collect()
    }

    pub fn ranges(&self) -> &[(i128, i128)] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_all(&self) -> bool {
        self.holds(NULL, i128::MAX)
    }

    /// It stops short of counting all integers.
    pub fn len(&self) -> u128 {
        self.0
            .iter()
            .fold(0, |sum, &(first, last)| sum.saturating_add(last.abs_diff(first)).saturating_add(1))
    }

    /// Its members from `first` to `last`.
    pub fn within(&self, first: i128, last: i128) -> impl Iterator<Item = (i128, i128)> {
        let reached = self.0[self.0.partition_point(|range| range.1 < first)..].iter();
        reached
            .take_while(move |range| range.0 <= last)
            .map(move |range| (range.0.max(first), range.1.min(last)))
    }

    pub fn touches(&self, first: i128, last: i128) -> bool {
        self.within(first, last).next().is_some()
    }

    pub fn holds(&self, first: i128, last: i128) -> bool {
        self.within(first, last).next() == Some((first, last))
    }

    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        Self(other.0.iter().flat_map(|&(first, last)| self.within(first, last)).collect())
    }

    #[must_use]
    pub fn complement(&self) -> Self {
        let firsts = [Some(NULL)].into_iter().chain(self.0.iter().map(|range| range.1.checked_add(1)));
        let lasts = self.0.iter().map(|range| range.0.checked_sub(1)).chain([Some(i128::MAX)]);
        Self(firsts.zip(lasts).filter_map(|(first, last)| first.zip(last)).collect())
    }
}
