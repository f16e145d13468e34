//! The stretches of time that bars cover.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Moves times as the calendar does. Each gives nothing for a time that it cannot place.
pub trait Steps: Send + Sync {
    /// The start of the first window of a key that begins at `time`. It is not after `latest`.
    fn first(&self, time: i64, latest: i64) -> Option<i64>;
    /// The next time after this one at which `first` may give an earlier start, if there is one.
    fn restart(&self, time: i64) -> Option<i64>;
    fn next(&self, start: i64) -> Option<i64>;
    fn end(&self, start: i64) -> Option<i64>;
}

/// What a key's first window is placed by.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// The truncation of its first time.
    Window,
    /// Its first time.
    Row,
    /// So many days after the Monday before its first time.
    Weekday(u8),
}

impl Start {
    fn is_window(&self) -> bool {
        *self == Self::Window
    }
}

/// The windows of `group_by_dynamic`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grid {
    /// The months, weeks, days and nanoseconds of `every`, `period` and `offset`.
    pub lengths: [[i64; 4]; 3],
    /// Whether a window includes its start, and its end.
    pub closed: [bool; 2],
    #[serde(skip_serializing_if = "Start::is_window")]
    pub start: Start,
    #[serde(skip)]
    pub labels_end: bool,
    /// Its ticks in one of the time column's.
    #[serde(skip)]
    pub scale: i64,
    /// `every` and `period` in ticks, unless they follow the calendar.
    #[serde(skip)]
    pub fixed: Option<[i64; 2]>,
    /// Whether a key's windows are the same wherever its first row lies.
    #[serde(skip)]
    pub is_universal: bool,
    #[serde(skip)]
    pub steps: Option<Arc<dyn Steps>>,
}

/// Its times are those of the column. Windows sort in the order in which they close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Window {
    pub last: i64,
    pub first: i64,
    /// In the grid's ticks.
    pub bounds: [i64; 2],
}

impl Window {
    /// That of one value of a period.
    pub fn at(value: i64) -> Self {
        Self { last: value, first: value, bounds: [value; 2] }
    }

    /// The time or period after its last.
    pub fn end(self) -> i128 {
        i128::from(self.last) + 1
    }
}

impl Grid {
    /// Where the windows of a key start, if its first row has this time.
    pub fn origin(&self, time: i64) -> Option<i64> {
        let time = time.checked_mul(self.scale)?;
        self.steps.as_ref()?.first(time, time.checked_sub((!self.closed[0]).into())?)
    }

    /// As [`Steps::restart`].
    pub fn restart(&self, time: i64) -> Option<i64> {
        Some(self.in_column(self.steps.as_ref()?.restart(time.checked_mul(self.scale)?)?))
    }

    #[inline]
    pub fn next(&self, start: i64) -> Option<i64> {
        match self.fixed {
            Some([every, _]) => start.checked_add(every),
            None => self.steps.as_ref()?.next(start).filter(|&next| next > start),
        }
    }

    #[inline]
    pub fn window(&self, start: i64) -> Option<Window> {
        let end = match self.fixed {
            Some([_, period]) => start.checked_add(period)?,
            None => self.steps.as_ref()?.end(start)?,
        };
        let before = start.checked_sub(self.closed[0].into())?;
        let last = end.checked_sub((!self.closed[1]).into())?;
        let [before, last] =
            [before, last].map(|time| if self.scale > 1 { self.in_column(time) } else { time });
        Some(Window { last, first: before.checked_add(1)?, bounds: [start, end] })
    }

    /// From `start` on, the first window that has not ended before `time`.
    #[inline]
    pub fn reaching(&self, start: i64, time: i64) -> Option<Window> {
        let mut window = self.window(start)?;
        if let (Some([every, _]), true) = (self.fixed, window.last < time) {
            let gap = i128::from(time.checked_mul(self.scale)?) - i128::from(window.bounds[1]);
            let start = i128::from(start) + gap.max(0) / i128::from(every) * i128::from(every);
            window = self.window(start.try_into().ok()?)?;
        }
        while window.last < time {
            window = self.window(self.next(window.bounds[0])?)?;
        }
        Some(window)
    }

    /// Whether the windows from `start` on include one that starts at `later`.
    pub fn leads_to(&self, start: i64, later: i64) -> bool {
        if let Some([every, _]) = self.fixed {
            return start <= later && later.abs_diff(start).is_multiple_of(every as u64);
        }
        std::iter::successors(Some(start), |&start| self.next(start))
            .find(|&start| start >= later)
            .is_some_and(|start| start == later)
    }

    pub fn in_column(&self, time: i64) -> i64 {
        time.div_euclid(self.scale)
    }

    pub fn label(&self, window: Window) -> i64 {
        self.in_column(window.bounds[usize::from(self.labels_end)])
    }
}
